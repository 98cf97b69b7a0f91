#!/usr/bin/env bash
# Measures the kernels and the training step on this machine, and rewrites the tables in docs/.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${1:-python3}

"$python" -m benchmarks.report --run
"$python" -m benchmarks.step
