#!/usr/bin/env bash
# Everything that needs a GPU, in under ten minutes and with no package index.
#
#   scripts/gpu_check.sh OUT [WHEELS]
#
# It runs from the checkout, on the host's own torch and Triton. WHEELS is a folder with the wheels that
# the host lacks (docs/development.md). Without a GPU it rehearses every stage at tiny sizes.
set -uo pipefail
mkdir -p "$1"
out=$(realpath "$1")
wheels=${2:+$(realpath "$2")}
cd "$(dirname "$0")/.."

site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
[ -z "$wheels" ] || python3 -m pip install -q --no-index --no-deps --target "$site" "$wheels"/*.whl || exit
python3 -c 'import spacy' 2> /dev/null || touch "$site/spacy.py"  # imported by a transform that is not used here
echo 'import onmt_npmi.host.hook' > "$site/sitecustomize.py"
export PYTHONPATH="$site:$PWD:$PWD/kernels" PYTHONUNBUFFERED=1

if python3 -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'; then
  train=(-gpu_ranks 0 -model_dtype bf16 -cuda_graphs) translate=(-gpu 0) workers=8 tiny=() rehearse=() slowness=1 few=()
else
  train=(-train_steps 4) translate=() workers=0 tiny=(--tiny -k 'not compile') rehearse=(--rehearse)
  slowness=5 few=(-k backends)
fi

failed=0
stage() {  # NAME SECONDS COMMAND...
  timeout -k 5 $(($2 * slowness)) "${@:3}" > "$out/$1.log" 2>&1
  local status=$?
  echo "$1: exit status $status, $SECONDS s in; $(tail -n 1 "$out/$1.log" | cut -c 1-150)"
  [ $status = 0 ] || failed=1
}

pytest=(python3 -m pytest -q -p no:cacheprovider --tb=short)
stage kernel-tests 80 "${pytest[@]}" -n $workers tests/kernels --ignore tests/kernels/test_compilation.py "${few[@]}"
stage training-tests 110 "${pytest[@]}" -n $workers -m gpu tests/training tests/inference -k 'not ctranslate2'

stage prepare 20 python3 -c "
from pathlib import Path
from onmt_npmi.datasets.demo import generate_demo_corpus
from onmt_npmi.datasets.prepare import prepare_corpus
prepare_corpus(generate_demo_corpus().splits, Path('$site/demo'), languages=('de', 'en'), vocab_size=500, steps=400)"
stage train 50 python3 -m onmt.bin.train -config "$site/demo/train.yaml" -save_model "$site/model" -keep_checkpoint 1 -keep_best 0 "${train[@]}"
stage translate 30 python3 -m onmt.bin.translate -model "$site"/model_step_*.pt -src "$site/demo/test.de" -output "$site/test.out" \
  -transforms sentencepiece -src_subword_model "$site/demo/spm.model" -tgt_subword_model "$site/demo/spm.model" "${translate[@]}"
stage bleu 10 python3 -m sacrebleu "$site/demo/test.en" -i "$site/test.out" --score-only

stage kernel-benchmarks 130 "${pytest[@]}" benchmarks/test_{head,weights,three_heads}.py --benchmark-json "$out/kernels.json" "${tiny[@]}"
stage step-benchmark 130 python3 -m benchmarks.step --out "$out" "${rehearse[@]}"
exit $failed
