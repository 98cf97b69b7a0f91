"""A model's files, opened once. `models.model.Model` adds what runs them."""

import argparse
from functools import cached_property
from pathlib import Path

from onmt_npmi.checkpoints.format import Checkpoint, Extension, load_checkpoint
from onmt_npmi.checkpoints.tokenization import TOKENIZATION_FILE, Tokenization, read_tokenization
from onmt_npmi.errors import UserError

PYTORCH_FILE = "model.pt"  # in the folder of a PyTorch export
CTRANSLATE2_WEIGHTS = "model.bin"


class StoredModel:
    """A checkpoint, ours or a stock one, or a folder that `export` wrote. Nothing changes what it holds."""

    def __init__(self, path: Path | str, *, checkpoint: Checkpoint | None = None) -> None:
        """A `checkpoint` that is already in memory takes the file's place, and `path` only names it."""
        path = Path(path)
        self.path = path / PYTORCH_FILE if (path / PYTORCH_FILE).is_file() else path
        if checkpoint is None and not self.path.is_dir():
            checkpoint = load_checkpoint(self.path, lazy=True)  # the tensors that nobody uses stay on disk
        if checkpoint is None and not any(
            (path / name).exists() for name in (CTRANSLATE2_WEIGHTS, TOKENIZATION_FILE)
        ):
            raise UserError(
                f"{path}: is a folder, and not one that `onmt-npmi export` wrote; name a checkpoint file"
            )
        self._checkpoint = checkpoint

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"

    @property
    def is_ctranslate2(self) -> bool:
        return self._checkpoint is None

    @property
    def checkpoint(self) -> Checkpoint:
        if self._checkpoint is None:
            raise UserError(
                f"{self.path}: is a CTranslate2 export; name the checkpoint that it was made from"
            )
        return self._checkpoint

    @property
    def config(self) -> argparse.Namespace:
        """The options that it was trained with."""
        return self.checkpoint["opt"]

    @cached_property
    def extension(self) -> Extension:
        return Extension() if self.is_ctranslate2 else Extension.of(self.checkpoint)

    @cached_property
    def tokenization(self) -> Tokenization:
        if self.is_ctranslate2:
            return read_tokenization(self.path)
        return Tokenization.from_checkpoint(self.checkpoint)


def opened(model: Path | StoredModel) -> StoredModel:
    return model if isinstance(model, StoredModel) else StoredModel(model)


def path_of(model: Path | StoredModel) -> Path:
    return model.path if isinstance(model, StoredModel) else model
