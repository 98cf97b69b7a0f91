# The paper's table 1, on WMT14 English to German.
#   onmt-npmi prepare wmt14-en-de --out data/wmt14-en-de
#   onmt-npmi experiment configs/experiments/table1-wmt14-en-de.yaml

config: configs/wmt14-en-de.yaml
out: runs/experiments/wmt14-en-de
test: {src: data/wmt14-en-de/test.en, ref: data/wmt14-en-de/test.de}
seeds: [1, 2, 3]
average: {last: 5}
decoding: {beam_size: 4, length_penalty: 0.6}
evaluation:
  metrics: [compound-bleu, bleu, chrf, comet]
  pair: en-de
  comet_model: Unbabel/wmt20-comet-da  # the paper names none; its scores are on this one's scale

variants:
  ce:
    settings: {objective: ce}
  cbmi:
    settings: {objective: cbmi, attention_dropout: [0.1]}  # as in the paper
  npmi:
    settings: {objective: npmi}
