# Changes to `npmi`, on validation data alone. It follows multi30k.yaml, and reuses its first seed.
#   onmt-npmi experiment benchmarks/converged/multi30k-cures.yaml

config: data/multi30k-custom/train.yaml
out: runs/converged/multi30k/branches
average: {last: 4}
engine: ctranslate2
decoding: {beam_size: 5, length_penalty: 1.0}
evaluation: {metrics: [bleu, chrf, similarity, omitted, added, hallucinated], encoder: sentence-transformers/LaBSE}

settings:
  train_from: runs/converged/multi30k/trunk/model_step_12000.pt
  reset_optim: all
  train_steps: 1000
  learning_rate: 0.00087  # the trunk's last, until the cooldown
  decay_method: none
  start_decay_steps: 1000000
  valid_steps: 1000
  save_checkpoint_steps: 100
  bucket_size: 32768
  num_workers: 0

variants:
  ce:
    settings: {objective: ce}
  npmi:
    settings: &npmi
      objective: npmi
      weight_tau: 4  # c is 0.13 at step 100, and ends at 0.55, where c0 is 0.6
      lm_from: [runs/converged/multi30k/src/model_step_2000.pt, runs/converged/multi30k/tgt/model_step_2000.pt]
      lm_frozen: true
  cap 2:
    settings: {<<: *npmi, weight_cap: 2}
  c0 0.3:
    settings: {<<: *npmi, weight_c0: 0.3}
  by word:
    settings: {<<: *npmi, objective: "benchmarks/converged/word_weights.py:WordNpmi"}
  language models train on:
    settings: {<<: *npmi, lm_frozen: false}
  no dropout:
    settings: {<<: *npmi, dropout: [0.0]}
  no dropout, ce:
    settings: {objective: ce, dropout: [0.0]}
