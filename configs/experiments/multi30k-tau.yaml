# The choice of weight_tau on Multi30k German to English. It never looks at the test set.
#   onmt-npmi prepare multi30k --out data/multi30k
#   onmt-npmi experiment configs/experiments/multi30k-tau.yaml

config: configs/multi30k.yaml
out: runs/experiments/multi30k
seeds: [1]
average: {best: 3}
engine: ctranslate2
decoding: {beam_size: 5, length_penalty: 1.0}
evaluation: {metrics: [bleu, chrf]}

variants:
  ce:
    settings: {objective: ce}
  tau 29:
    settings: {objective: npmi, weight_tau: 29}  # c ends at 0.26
  tau 20:
    settings: {objective: npmi, weight_tau: 20}  # c ends at 0.33
  tau 10:
    settings: {objective: npmi, weight_tau: 10}  # c ends at 0.48
