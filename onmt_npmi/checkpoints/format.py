"""Checkpoints are OpenNMT-py's (`model`, `generator`, `vocab`, `opt`, `optim`) plus one key, `npmi`.

`Extension` alone reads, writes and migrates that key. Values are tensors, plain containers and
`argparse.Namespace`, so that `weights_only` can load them. Torch is imported only when a file is read or
written, since a CTranslate2 export runs without it.
"""

import argparse
import errno
import os
import pickle
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from onmt_npmi.errors import UserError
from onmt_npmi.files import atomic_write

FORMAT_VERSION = 1  # rises only when an older reader would go wrong; a new entry alone does not raise it
EXTENSION_KEY = "npmi"

Checkpoint = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Extension:
    """What we keep beside OpenNMT-py's keys."""

    step: int | None = None  # optimiser steps done
    # "source", "target" or "shared" -> its `opt`, `model`, `generator` and `vocab`, whether it was
    # `pretrained`, and the `sides` that it served in training (None if the file does not tell)
    language_models: dict[str, Checkpoint] = field(default_factory=dict)
    objective: dict[str, Any] = field(default_factory=dict)  # its buffers, such as running statistics
    tokenizer: dict[str, Any] = field(default_factory=dict)  # option -> its file, as a uint8 tensor
    validation: dict[str, Any] | None = None  # this step's figures: "bleu", "perplexity", ...
    block: str | None = None  # "synthetic" or "authentic", in the block regime
    resume: dict[str, Any] | None = None  # what only training needs
    averaged: list[dict[str, Any]] | None = None  # in an average: each input's file, step and block

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Extension":
        """In today's form, whichever release wrote it. That of a stock checkpoint holds the step alone."""
        stored = checkpoint.get(EXTENSION_KEY, {})
        entries = {each.name: stored[each.name] for each in fields(cls) if stored.get(each.name) is not None}
        if next_step := (checkpoint.get("optim") or {}).get("training_step"):
            entries.setdefault("step", next_step - 1)
        entries["language_models"] = {
            role: model if "sides" in model else model | {"sides": _infer_sides(role, checkpoint)}
            for role, model in entries.get("language_models", {}).items()
        }
        return cls(**entries)

    def added_to(self, checkpoint: Checkpoint) -> Checkpoint:
        """A copy of `checkpoint` with this as its extension."""
        stored = {name: value for name, value in vars(self).items() if value or name not in _OPTIONAL}
        return checkpoint | {EXTENSION_KEY: {"version": FORMAT_VERSION, **stored}}


_OPTIONAL = ("resume", "averaged")


def _infer_sides(role: str, checkpoint: Checkpoint) -> list[str] | None:
    """The first release did not record them, and trained a shared model only on those its objective used."""
    if role != "shared":
        return [role]
    stored = checkpoint[EXTENSION_KEY]
    if optimizers := (stored.get("resume") or {}).get("optimizers"):  # by side; a frozen model has none
        return sorted(optimizers)
    figures = stored.get("validation") or {}
    if sides := [side for side in ("source", "target") if f"{side}_lm_ppl" in figures]:
        return sides
    objective = getattr(checkpoint["opt"], "objective", None)
    if objective in ("npmi", "robust") or "quality.version" in (stored.get("objective") or {}):
        return ["source", "target"]  # the statistics of quality take both
    return ["target"] if objective in ("cbmi", "margin") else None


def _has_safe_loading() -> bool:
    """Older releases have no allow-list, and their `weights_only` is no safe boundary."""
    import torch

    return torch.__version__ >= "2.6"


def allow_host_options() -> None:
    """Let `weights_only` loading accept the one class that OpenNMT-py pickles."""
    import torch

    if _has_safe_loading():
        torch.serialization.add_safe_globals([argparse.Namespace])


def load_checkpoint(path: Path, *, lazy: bool = False) -> Checkpoint:
    """Load ours or a stock one onto the CPU. With `lazy`, tensors are read from disk when touched."""
    import torch

    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    allow_host_options()
    try:
        checkpoint = torch.load(str(path), map_location="cpu", weights_only=_has_safe_loading(), mmap=lazy)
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
    import torch

    try:
        with atomic_write(path, binary=True) as file:
            torch.save(checkpoint, file)
    except (OSError, RuntimeError) as error:  # torch reports a failed write as a RuntimeError
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise UserError(f"{path}: could not be written ({cause}); earlier checkpoints are whole") from None
