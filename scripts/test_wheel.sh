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

# Each version of torch reads what the other wrote.
"$root/.venv/bin/onmt-npmi" average --run demo/run --last 1 --out other.pt
onmt_translate -model other.pt -src demo/test.de -output other.out -beam_size 1
test "$(wc -l < other.out)" = "$(wc -l < demo/test.de)"

# The tests of all that touches torch, against the installed package and not the checkout's sources.
pip install -q hypothesis pytest pytest-xdist subword-nmt
cp -R "$root"/{tests,docs,configs,benchmarks,pyproject.toml} -L .
python -m pytest -q -n 2 --dist worksteal tests/{kernels,objectives,training,checkpoints,inference,cleaning}
