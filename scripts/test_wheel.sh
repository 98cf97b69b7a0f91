#!/usr/bin/env bash
# Installs a built wheel into an empty environment, and uses it from outside the checkout.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$root/.venv/bin/python" -m build --outdir "$work" "$root" > "$work/build.log"
"${1:-python3}" -m venv "$work/env"
export PATH="$work/env/bin:$PATH"
cd "$work"
pip install -q ./*.whl
pip check
python -c 'import torch; assert torch.__version__.startswith("2.2.2"), torch.__version__; torch.ones(1).numpy()'

onmt-npmi demo --out demo 2>&1 | tee demo.log
if grep -E 'Traceback|NumPy' demo.log; then exit 1; fi

# The tests of all that touches torch, against the installed package and not the checkout's sources.
pip install -q hypothesis pytest pytest-xdist subword-nmt
cp -R "$root"/{tests,docs,configs,benchmarks,pyproject.toml} -L .
python -m pytest -q -n 2 --dist worksteal tests/{kernels,objectives,training,checkpoints,inference,scoring}
