# The paper's table 2: token-level and sentence-level weights.
#   onmt-npmi prepare iwslt14-de-en --out data/iwslt14-de-en
#   onmt-npmi experiment configs/experiments/table2.yaml
# It shares its folder with the other IWSLT14 tables, so a variant that they have in common runs once.

config: configs/iwslt14-de-en.yaml
out: runs/experiments/iwslt14-de-en
test: {src: data/iwslt14-de-en/test.de, ref: data/iwslt14-de-en/test.en}
seeds: [1, 2, 3]
average: {best: 5}
decoding: {beam_size: 5, length_penalty: 1.0}
evaluation:
  metrics: [compound-bleu, bleu, chrf, comet]
  pair: de-en
  tokenized: true
  comet_model: Unbabel/wmt20-comet-da  # the paper names none; its scores are on this one's scale

variants:
  ce:
    settings: {objective: ce}
  npmi, sentence level:
    settings: {objective: npmi, weight_levels: [sentence]}
  npmi, token level:
    settings: {objective: npmi, weight_levels: [token]}
  npmi:
    settings: {objective: npmi}
