"""A checkpoint's three models, as a function from tokenised pairs to their log-probabilities."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from onmt_npmi.checkpoints.format import EXTENSION_KEY, Checkpoint, load_checkpoint
from onmt_npmi.data.batch import Batch, BatchSize, Pair, collate, to_device
from onmt_npmi.errors import UserError
from onmt_npmi.host.models.language_models import SHARED
from onmt_npmi.host.models.layers import speed_up
from onmt_npmi.host.models.scorers import Head, Scorer
from onmt_npmi.host.saved_model import SavedModel, load_model, masks_padding
from onmt_npmi.host.tokenizer import Tokenizer
from onmt_npmi.objectives.base import ScoredBatch, Side

TokenPair = tuple[list[str], list[str]]  # neither side is empty, and neither has BOS or EOS

_ADVICE = "Scoring needs a checkpoint of `objective: npmi` or `robust`, or an average of such"


class PairModels:
    """Float32 and without dropout. The objective that trained them is never imported."""

    def __init__(self, path: Path, device: torch.device) -> None:
        if path.is_dir():
            raise UserError(f"{path}: is a folder, and an export has no language models. {_ADVICE}")
        checkpoint = load_checkpoint(path, lazy=True)  # leaves the optimiser on disk
        roles = _language_model_roles(path, checkpoint)
        extension = checkpoint[EXTENSION_KEY]
        self.device = device
        self.tokenizer = Tokenizer.from_checkpoint(checkpoint)
        self.objective_state = extension.get("objective") or {}
        self.step: int = extension.get("step") or 0

        saved = load_model(checkpoint, device)
        self.vocabs = saved.vocabs
        self._masks_padding = masks_padding(saved.opt)
        self._translation = _as_scorer(saved, device)
        by_role = {
            role: _as_scorer(load_model(extension["language_models"][role], device), device)
            for role in set(roles.values())
        }
        self._language = {side: by_role[role] for side, role in roles.items()}

    def run(self, pairs: Sequence[TokenPair], batch_tokens: int) -> Iterator[ScoredBatch]:
        """Batches of similar lengths, longest first. A row's `line` is its place in `pairs`, from 1."""
        for group in self._groups(pairs, BatchSize(size=batch_tokens)):
            ids = [
                Pair(self.vocabs["src"](pairs[i][0]), self.vocabs["tgt"](pairs[i][1]), i + 1) for i in group
            ]
            yield self._score(to_device(collate(ids, self.vocabs), self.device))

    def _groups(self, pairs: Sequence[TokenPair], size: BatchSize) -> Iterator[list[int]]:
        source, target = np.array([(len(x), len(y)) for x, y in pairs], dtype=np.int64).reshape(-1, 2).T
        for group in reversed(size.split(source, target)):
            if self._masks_padding:
                yield group.tolist()
            else:  # a padded source would change the scores
                yield from (group[source[group] == length].tolist() for length in np.unique(source[group]))

    @torch.no_grad()
    def _score(self, batch: Batch) -> ScoredBatch:
        return ScoredBatch(
            source=batch.source.gold,
            target=batch.target.gold,
            source_mask=batch.source.mask,
            target_mask=batch.target.mask,
            tm=self._translation(batch).logprob,
            target_lm=self._language["target"](batch, "target").logprob,
            source_lm=self._language["source"](batch, "source").logprob,
            line=batch.line,
            step=torch.full((), self.step, device=self.device),
            c=torch.zeros((), device=self.device),
        )


def _language_model_roles(path: Path, checkpoint: Checkpoint) -> dict[Side, str]:
    """Which entry of `language_models` serves each side."""
    held = checkpoint.get(EXTENSION_KEY, {}).get("language_models") or {}
    if not held:
        raise UserError(f"{path}: holds no language models. {_ADVICE}")
    # Under these objectives even a model that is called shared has seen targets only.
    if getattr(checkpoint["opt"], "objective", None) in ("cbmi", "margin") or set(held) == {"target"}:
        raise UserError(f"{path}: holds a target language model, but none for the source. {_ADVICE}")
    if set(held) == {"source"}:
        raise UserError(f"{path}: holds a source language model, but none for the target. {_ADVICE}")
    return (
        {"source": SHARED, "target": SHARED} if SHARED in held else {"source": "source", "target": "target"}
    )


def _as_scorer(saved: SavedModel, device: torch.device) -> Scorer:
    speed_up(saved.model, device)
    return Scorer(saved.model, Head()).eval()
