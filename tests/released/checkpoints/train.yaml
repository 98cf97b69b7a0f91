attention_dropout:
- 0.0
batch_size: 32
bucket_size: 200
data:
  train:
    path_src: train.en
    path_tgt: train.de
  valid:
    path_src: valid.en
    path_tgt: valid.de
decoder_type: transformer
dropout:
- 0.0
encoder_type: transformer
heads: 2
hidden_size: 8
label_smoothing: 0.1
layers: 1
learning_rate: 0.01
max_relative_positions: 2
num_workers: 0
objective: npmi
optim: adam
param_init: 0
param_init_glorot: true
save_checkpoint_steps: 200
save_model: run/model
seed: 1
share_decoder_embeddings: true
share_embeddings: true
share_vocab: true
src_subword_model: spm.model
src_vocab: vocab.txt
train_steps: 400
transformer_ff: 8
transforms:
- sentencepiece
valid_metrics:
- BLEU
valid_steps: 200
weight_tau: 10
word_vec_size: 8
