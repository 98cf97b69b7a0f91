# The paper's table 1, on WMT16 English to Romanian.
#   onmt-npmi prepare wmt16-en-ro --out data/wmt16-en-ro
#   onmt-npmi experiment configs/experiments/table1-wmt16-en-ro.yaml

config: configs/wmt16-en-ro.yaml
out: runs/experiments/wmt16-en-ro
test: {src: data/wmt16-en-ro/test.en, ref: data/wmt16-en-ro/test.ro}
seeds: [1, 2, 3]
average: {best: 5}
decoding: {beam_size: 5, length_penalty: 1.0}
evaluation:
  metrics: [compound-bleu, bleu, chrf, comet]
  pair: en-ro
  comet_model: Unbabel/wmt20-comet-da  # the paper names none; its scores are on this one's scale

variants:
  ce:
    settings: {objective: ce}
  cbmi:
    settings: {objective: cbmi}
  npmi:
    settings: {objective: npmi}
