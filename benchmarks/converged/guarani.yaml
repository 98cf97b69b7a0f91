# `ce` against the `npmi` that multi30k-cures.yaml chose, on Spanish to Guarani. LaBSE was not trained on Guarani.
# DATA has AmericasNLP 2021's training and development sets.
#   onmt-npmi prepare custom --src DATA/train.es --tgt DATA/train.gn --test-src DATA/dev.es --test-tgt DATA/dev.gn --out data/guarani
#   benchmarks/converged/trunk.sh data/guarani runs/converged/guarani 5000 1000
#   onmt-npmi experiment benchmarks/converged/guarani.yaml

config: data/guarani/train.yaml
out: runs/converged/guarani/branches
test: {src: data/guarani/test.src, ref: data/guarani/test.tgt}
seeds: [1, 2]
average: {last: 4}
engine: ctranslate2
decoding: {beam_size: 5, length_penalty: 1.0}
evaluation: {metrics: [bleu, chrf]}

settings:
  train_from: runs/converged/guarani/trunk/model_step_5000.pt
  reset_optim: all
  train_steps: 600
  learning_rate: 0.00155  # the trunk's last, until the cooldown
  decay_method: none
  start_decay_steps: 1000000
  early_stopping: 0
  save_checkpoint_steps: 50
  bucket_size: 32768
  num_workers: 0

variants:
  ce:
    settings: {objective: ce}
  c0 0.3:
    settings:
      objective: npmi
      weight_c0: 0.3
      weight_tau: 2.4  # as in multi30k.yaml, for the run's length
      lm_from: [runs/converged/guarani/src/model_step_1000.pt, runs/converged/guarani/tgt/model_step_1000.pt]
      lm_frozen: true
