# CUBBITT's recipe for your own data. Copy this file, change the paths, and run
#   onmt-npmi backtranslate my-recipe.yaml

config: data/mine/train.yaml  # trains on the authentic pairs; `onmt-npmi prepare custom` writes one
out: runs/backtranslation/mine
pair: de-en
monolingual:
  target: [data/mine/mono.en]
  source: [data/mine/mono.de]  # needed from the second round on
test: {src: data/mine/test.src, ref: data/mine/test.tgt}
rounds: 2

# Keys of onmt_train. A block should span about `window` checkpoints.
settings:
  train_steps: 48000
  save_checkpoint_steps: 500
  bt_block_steps: [4000, 4000]
window: 8

generation:
  shards: 32
  decoding: {beam_size: 4}
filter: {copies: true, loops: true}
