# Objectives near convergence: every run finishes one `ce` model of 12,000 steps.
#   onmt-npmi prepare multi30k --out data/multi30k
#   onmt-npmi prepare custom --src data/multi30k/train.de --tgt data/multi30k/train.en --out data/multi30k-custom --steps 12000
#   benchmarks/converged/trunk.sh data/multi30k-custom runs/converged/multi30k 12000 2000
#   onmt-npmi experiment benchmarks/converged/multi30k.yaml

config: data/multi30k-custom/train.yaml
out: runs/converged/multi30k/branches
test: {src: data/multi30k/test.de, ref: data/multi30k/test.en}
seeds: [1, 2, 3]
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
  c0 0.3:  # it lost the least BLEU in multi30k-cures.yaml
    settings: {<<: *npmi, weight_c0: 0.3}
  npmi, sentence level:
    settings: {<<: *npmi, weight_levels: [sentence]}
  cbmi:
    settings:
      objective: cbmi
      weight_start: 0
      lm_from: [runs/converged/multi30k/tgt/model_step_2000.pt]
      lm_frozen: true
