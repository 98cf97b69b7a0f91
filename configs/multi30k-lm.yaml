# An English language model for `lm_from`, with the vocabulary and sizes of multi30k.yaml.
#   onmt_train -config configs/multi30k-lm.yaml
#   onmt_train -config configs/multi30k.yaml -lm_from runs/multi30k-lm/model_step_2500.pt -lm_frozen
# Add your monolingual text as further corpora. For the source side, train another on German text.

data:
  train:
    path_src: data/multi30k/train.en
    weight: 1
  valid:
    path_src: data/multi30k/valid.en
transforms: [sentencepiece, filtertoolong]
src_subword_model: data/multi30k/spm.model
src_vocab: data/multi30k/vocab.txt
src_vocab_size: 4000
share_vocab: true
src_seq_length: 128
tgt_seq_length: 128

objective: ce
label_smoothing: 0.1
normalization: tokens

model_task: lm
encoder_type: transformer_lm
decoder_type: transformer_lm
dec_layers: 2
hidden_size: 128
word_vec_size: 128
transformer_ff: 512
heads: 4
position_encoding: true
add_qkvbias: true
add_ffnbias: true
share_decoder_embeddings: true
dropout: [0.1]
attention_dropout: [0.0]
param_init: 0
param_init_glorot: true
param_init_normal_embeddings: true

optim: adam
adam_beta2: 0.98
adam_eps: 1.0e-9
max_grad_norm: 0
decay_method: noam
learning_rate: 1.0
warmup_steps: 400

batch_type: tokens
batch_size: 1600
valid_batch_size: 1600
train_steps: 2500
seed: 1

report_every: 100
valid_steps: 250
save_model: runs/multi30k-lm/model
save_checkpoint_steps: 250
keep_checkpoint: 2
