# CUBBITT's ladder on Multi30k German to English, with 5,000 authentic pairs.
# Its vocabulary sees those pairs alone. The monolingual text is the captions of task 2 (Elliott et al. 2016),
# less every line of task 1, from a clone of https://github.com/multi30k/dataset in dataset/. The last loop has
# not run on the real clone, so its lines may differ from those behind docs/results.md in number and order.
#   onmt-npmi prepare multi30k --out data/multi30k
#   mkdir -p data/multi30k-5k/text && cp data/multi30k/{valid,test}.* data/multi30k-5k/text
#   for side in de en; do head -5000 data/multi30k/train.$side > data/multi30k-5k/text/train.$side; done
#   onmt-npmi prepare custom --from data/multi30k-5k/text --pair de-en --out data/multi30k-5k
#   for side in de en; do
#       gzip -cd dataset/data/task2/raw/train.[1-5].$side.gz | awk '!seen[$0]++' |
#           grep -vxFf <(cat data/multi30k/{train,valid,test}.$side) | gzip > data/multi30k-5k/mono.$side.gz
#   done
#   onmt-npmi backtranslate configs/backtranslation/multi30k-ladder.yaml

config: data/multi30k-5k/train.yaml
out: runs/backtranslation/multi30k
pair: de-en
monolingual:
  target: data/multi30k-5k/mono.en.gz
  source: data/multi30k-5k/mono.de.gz
test: {src: data/multi30k-5k/test.src, ref: data/multi30k-5k/test.tgt}
rounds: 2

settings:
  objective: ce
  learning_rate_cooldown: 1  # a cooldown would favour the last block
  train_steps: 2400
  save_checkpoint_steps: 60
  bt_block_steps: [720, 480]  # 12 and 8 checkpoints
  valid_steps: 1200
  valid_metrics: null  # the window search scores every checkpoint
  bucket_size: 20000
synthetic_weight: 1.5  # mix draws the two kinds in the same proportion
window: 8

generation:
  shards: 8
  quantization: int8
  decoding: {beam_size: 2}

rungs:
  authentic only: {round: 0, window: 1}
  authentic only + average: {round: 0}
  authentic only, dropout 0.3: {round: 0, window: 1, settings: {dropout: [0.3]}}
  authentic only, dropout 0.3 + average: {round: 0, settings: {dropout: [0.3]}}
  mix: {round: 1, window: 1, settings: {bt_regime: mix}}
  mix + average: {round: 1, settings: {bt_regime: mix}}
  block: {round: 1, window: 1}
  block + average: {round: 1}
  second round: {round: 2}
  second round + NPMI filter: {round: 2, filter: {npmi_keep: 0.8}}
