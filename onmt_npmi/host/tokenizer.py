"""Raw text to a model's tokens and back, through the host's own transforms."""

import argparse
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from onmt.constants import CorpusName, DefaultTokens
from onmt.transforms import AVAILABLE_TRANSFORMS, Transform
from onmt.utils.parse import ArgumentParser

from onmt_npmi.checkpoints.format import Checkpoint
from onmt_npmi.checkpoints.tokenization import SUBWORD_TRANSFORMS, Tokenization
from onmt_npmi.errors import UserError

# Entries of a vocabulary that stand for no text. Label smoothing leaves them a chance of being sampled.
_FILLER = re.compile(rf"{DefaultTokens.PAD}|{DefaultTokens.BOS}|{DefaultTokens.VOCAB_PAD}\d+")


def embed_tokenizer(opt: argparse.Namespace) -> dict[str, torch.Tensor]:
    """The files that the tokenizer needs, for `checkpoint["npmi"]["tokenizer"]`."""
    return Tokenization.from_options(opt).tensors()


class Tokenizer:
    """Gives the tokens that training saw, without its sampling, noise or filters."""

    def __init__(self, tokenization: Tokenization) -> None:
        self._options = tokenization.options
        self._transforms = _load_transforms(tokenization)
        self.target_prefix: list[str] = []  # what each translation must start with, such as a language tag
        if self._options.get("tgt_prefix"):
            steps = (transform for name, transform in self._transforms.items() if name != "suffix")
            self.target_prefix = _apply(steps, {"src": [], "tgt": None})["tgt"]

    @classmethod
    def from_options(cls, opt: argparse.Namespace) -> "Tokenizer":
        """From validated training options, with the files on disk."""
        return cls(Tokenization.from_options(opt))

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "Tokenizer":
        """From the files inside the checkpoint or, for a stock one, at the paths that it recorded."""
        return cls(Tokenization.from_checkpoint(checkpoint))

    def encode_source(self, line: str) -> list[str]:
        """The tokens, with any prefix and suffix but no BOS or EOS. A blank line has none."""
        return self._encode(line, "src")

    def encode_target(self, line: str) -> list[str]:
        return self._encode(line, "tgt")

    def decode(self, tokens: list[str]) -> str:
        """One line of text from target tokens."""
        words = [token for token in tokens if not _FILLER.fullmatch(token)]
        for name, transform in reversed(self._transforms.items()):
            if name in SUBWORD_TRANSFORMS:
                words = transform.apply_reverse([word for word in words if word]).split(" ")
            elif name == "prefix":
                prefix = self._options["tgt_prefix"].split(" ")
                words = words[len(prefix) :] if words[: len(prefix)] == prefix else words
            elif name == "suffix":
                suffix = self._options["tgt_suffix"].split(" ")
                words = words[: -len(suffix)] if words[-len(suffix) :] == suffix else words
        return " ".join(words).replace("\r", " ").replace("\n", " ").strip()

    def _encode(self, line: str, side: str) -> list[str]:
        if not line.strip():
            return []
        # As in the host's corpus reader, a space alone parts words: not a tab, nor a no-break space.
        example = {"src": [], "tgt": None, side: line.strip().split(" ")}
        return _apply(self._transforms.values(), example)[side]


def _apply(transforms: Iterable[Transform], example: dict[str, Any]) -> dict[str, Any]:
    for transform in transforms:
        example = transform.apply(example, is_train=False, corpus_name=CorpusName.INFER)
    return example


def _load_transforms(tokenization: Tokenization) -> dict[str, Transform]:
    classes = {name: AVAILABLE_TRANSFORMS[name] for name in tokenization.transforms}
    # The defaults turn sampling off, which `onmt_tokenize` would otherwise do at inference too.
    opt = ArgumentParser.defaults(*(transform.add_options for transform in classes.values()))
    # A positive seed would make `warm_up` reseed the generators that training draws from.
    vars(opt).update(tokenization.options, share_vocab=False, seed=-1)
    transforms = {}
    with tempfile.TemporaryDirectory() as folder:  # the host loads subword models by path alone
        for option, file_name in tokenization.write_files(Path(folder)).items():
            setattr(opt, option, str(Path(folder, file_name)))
        for name, transform_class in classes.items():
            transforms[name] = transform_class(opt)
            try:
                transforms[name].warm_up()
            except ModuleNotFoundError as error:
                package = str(error.name).replace("_", "-")
                raise UserError(f"the transform '{name}' needs a package: pip install {package}") from None
            except (RuntimeError, ValueError, OSError, AttributeError) as error:
                raise UserError(f"the transform '{name}' cannot load its subword model: {error}") from None
    return transforms
