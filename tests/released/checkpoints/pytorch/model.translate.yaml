# In this folder: onmt_translate -config model.translate.yaml -src IN -output OUT
model: model.pt
self_attn_type: scaled-dot
max_length_ratio: 0
transforms:
- sentencepiece
src_subword_model: model.src_subword_model
tgt_subword_model: model.tgt_subword_model
