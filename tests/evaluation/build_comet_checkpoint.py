"""Run by COMET's interpreter: `python build_comet_checkpoint.py FOLDER < TRIPLES.json`.

Saves a tiny COMET model with random weights, and the library's own scores for the triples.
"""

import json
import string
import sys
from pathlib import Path

import pytorch_lightning
import torch
import yaml
from comet.models import RegressionMetric
from transformers import BertConfig, BertTokenizerFast

folder = Path(sys.argv[1])
encoder = folder / "encoder"
encoder.mkdir(parents=True)
tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
tokens += [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
(encoder / "vocab.txt").write_text("\n".join(tokens))
BertTokenizerFast(str(encoder / "vocab.txt")).save_pretrained(encoder)
BertConfig(
    vocab_size=len(tokens), hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16
).save_pretrained(encoder)

torch.manual_seed(1)
model = RegressionMetric(
    encoder_model="BERT", pretrained_model=str(encoder), hidden_sizes=[8], load_pretrained_weights=False
)
(folder / "checkpoints").mkdir()
checkpoint = {
    "state_dict": model.state_dict(),
    "hyper_parameters": dict(model.hparams),
    "pytorch-lightning_version": pytorch_lightning.__version__,
}
torch.save(checkpoint, folder / "checkpoints" / "model.ckpt")
(folder / "hparams.yaml").write_text(yaml.safe_dump(dict(model.hparams)))
scores = model.predict(json.load(sys.stdin), gpus=0, progress_bar=False).scores
(folder / "scores.json").write_text(json.dumps(scores))
