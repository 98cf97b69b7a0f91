#!/usr/bin/env bash
# What the runs of an experiment start from: a `ce` model without a cooldown, and a language model for each side.
#   trunk.sh FOLDER_OF_PREPARE_CUSTOM OUT STEPS LANGUAGE_MODEL_STEPS
set -euo pipefail
data=$1 out=$2 steps=$3 lm_steps=$4

onmt_train -config "$data/train.yaml" -train_steps "$steps" -learning_rate_cooldown 1 -early_stopping 0 \
  -valid_steps 2000 -save_checkpoint_steps 1000 -num_workers 0 -save_model "$out/trunk/model" -resume

for side in src tgt; do
  onmt_train -config "$(dirname "$0")/../../configs/multi30k-lm.yaml" \
    -data "{train: {path_src: $data/train.$side}, valid: {path_src: $data/valid.$side}}" \
    -src_subword_model "$data/spm.model" -src_vocab "$data/vocab.txt" -src_seq_length 256 -tgt_seq_length 256 \
    -muon -learning_rate_cooldown 0.6 -train_steps "$lm_steps" -save_checkpoint_steps "$lm_steps" \
    -bucket_size 32768 -num_workers 0 -save_model "$out/$side/model" -resume
done
