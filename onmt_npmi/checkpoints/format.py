"""Checkpoints are OpenNMT-py's (`model`, `generator`, `vocab`, `opt`, `optim`) plus one key, `npmi`:

    version           FORMAT_VERSION
    step              optimiser steps done
    language_models   role ("source", "target" or "shared") -> {"opt", "model", "generator", "vocab", "pretrained"}
    objective         the objective's buffers, such as running statistics
    tokenizer         option name -> the bytes of the file that it names, as a uint8 tensor
    validation        this step's validation figures ("bleu", "perplexity", ...), or None
    block             "synthetic", "authentic", or None outside the block regime
    resume            what only training needs; absent from averaged checkpoints
    averaged          in averaged checkpoints alone: the file, step and block of each input

Values are tensors, plain containers and `argparse.Namespace` alone, so that `weights_only` can load them.
"""

import argparse
import errno
import os
import pickle
from pathlib import Path
from typing import Any

import torch

from onmt_npmi.errors import UserError
from onmt_npmi.files import atomic_write

FORMAT_VERSION = 1
EXTENSION_KEY = "npmi"

Checkpoint = dict[str, Any]

# Older releases have no allow-list, and their `weights_only` is no safe boundary.
_HAS_SAFE_LOADING = torch.__version__ >= "2.6"


def allow_host_options() -> None:
    """Let `weights_only` loading accept the one class that OpenNMT-py pickles."""
    if _HAS_SAFE_LOADING:
        torch.serialization.add_safe_globals([argparse.Namespace])


def load_checkpoint(path: Path, *, lazy: bool = False) -> Checkpoint:
    """Load ours or a stock one onto the CPU. With `lazy`, tensors are read from disk when touched."""
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    allow_host_options()
    try:
        checkpoint = torch.load(str(path), map_location="cpu", weights_only=_HAS_SAFE_LOADING, mmap=lazy)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
        raise UserError(
            f"{path}: not a readable checkpoint: it is cut short, of another kind, "
            f"or holds objects that are unsafe to load ({type(error).__name__})"
        ) from None
    if not isinstance(checkpoint, dict) or not {"model", "vocab", "opt"} <= checkpoint.keys():
        raise UserError(f"{path}: not an OpenNMT-py checkpoint with its weights inside")
    version = checkpoint.get(EXTENSION_KEY, {}).get("version", FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise UserError(f"{path}: checkpoint format {version} needs a newer onmt-npmi")
    return checkpoint


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    try:
        with atomic_write(path, binary=True) as file:
            torch.save(checkpoint, file)
    except (OSError, RuntimeError) as error:  # torch reports a failed write as a RuntimeError
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise UserError(f"{path}: could not be written ({cause}); earlier checkpoints are whole") from None
