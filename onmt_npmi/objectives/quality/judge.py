"""A pair's quality, judged against running statistics of the training corpus.

Each check gives a deviation: how far the pair lies on the bad side of the typical pair, in standard
deviations of the good pairs. The Euclidean norm of the deviations sets the quality.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from onmt_npmi.objectives.base import ScoredBatch
from onmt_npmi.objectives.quality.norms import NpmiNorm, SurfaceNorm
from onmt_npmi.objectives.quality.surface import Surface

# A fault often trips later checks too, so the first one that fails by itself gives the reason.
REASONS = ("ok", "copy", "source_language", "target_language", "misaligned", "addition", "omission")

VERSION = 1  # of the statistics in a checkpoint

LIMIT = 3.0  # the norm at which the quality is a half
STEEPNESS = 3.0
_UNEXPLAINED_NATS = 10.0

SETTLING_BATCHES = 50  # batches are sorted by length, so a few of them say little about the corpus
_PLAIN = 0.65  # the largest deviation in language of a plain sentence
_UNFILTERED_EVERY = 16  # such a batch counts whole, so that no first impression can last for ever


class Judgement(NamedTuple):
    quality: Tensor  # [B] from 0 to 1; under 0.5, the pair is likely noise
    reason: Tensor  # [B] index into REASONS; 0 where the quality is 0.5 or more


class Quality(torch.nn.Module):
    """An objective keeps this as its `quality`, and the statistics then travel in its checkpoints."""

    batches: Tensor  # [] observed so far

    def __init__(self, source_tokens: Sequence[str], target_tokens: Sequence[str]) -> None:
        super().__init__()
        self.surface = Surface(source_tokens, target_tokens)
        self.surface_norm = SurfaceNorm()
        self.npmi_norm = NpmiNorm()
        self.register_buffer("version", torch.tensor(VERSION))
        self.register_buffer("batches", torch.tensor(0))

    def restore(self, objective_state: Mapping[str, Tensor]) -> bool:
        """Load the statistics from a checkpoint's objective buffers. False if it has none to use."""
        version, batches = (objective_state.get(f"quality.{name}", 0) for name in ("version", "batches"))
        if version != VERSION or batches < SETTLING_BATCHES:
            return False
        self.load_state_dict({name: objective_state[f"quality.{name}"] for name in self.state_dict()})
        return True

    def judge(self, batch: ScoredBatch) -> Judgement:
        """Each row's result depends on that row and on the statistics alone."""
        surface = self.surface_norm.standardise(self.surface.measure(batch))
        deviations = self._deviations(batch, surface, sentence_npmi(batch))
        quality = _quality(deviations)
        return Judgement(quality, (deviations.clamp(max=LIMIT).argmax(1) + 1) * (quality < 0.5))

    def observe(self, batch: ScoredBatch, npmi: Tensor) -> Tensor:
        """The quality [B] of a training batch, 1 until the statistics settle; they learn from it."""
        measures = self.surface.measure(batch)
        surface = self.surface_norm.standardise(measures)
        deviations = self._deviations(batch, surface, npmi)
        quality = _quality(deviations).where(self.batches >= SETTLING_BATCHES, 1.0)

        self.batches += 1
        unfiltered = self.batches % _UNFILTERED_EVERY == 0
        good = batch.target_mask[:, 0] & ((quality >= 0.5) | unfiltered)
        retained = 1 - 4 / self.batches.clamp(100, 8000)  # memory grows with the run, whatever its length
        self.surface_norm.learn(measures, good, retained)
        self.surface.count(measures, surface[:, 1:3] < _PLAIN, retained)
        # Copies have the highest NPMI of all, and never set its norm. It moves fast, as the models learn.
        counted = good & (deviations[:, 0] < LIMIT) & (self.npmi_norm.is_plausible(npmi) | unfiltered)
        self.npmi_norm.learn(npmi, counted, retained**4)
        return quality

    def _deviations(self, batch: ScoredBatch, surface: Tensor, npmi: Tensor) -> Tensor:
        """[B, 6], in the order of REASONS[1:], from the standardised surface measures."""
        words, length = surface.split([3, 1], dim=1)
        # A side is in its language or it is not, so the first deviation is no evidence. LIMIT stays LIMIT.
        words = (words - 1) * (LIMIT / (LIMIT - 1))
        # A long target counts up to double if it has an end that the source does not explain.
        # A model that is behind on the typical pair explains nothing, and has no say.
        unexplained = (_unexplained_end(batch) / _UNEXPLAINED_NATS).clamp(0, 1) * (self.npmi_norm.centre > 0)
        addition = length * (1 + unexplained)
        return torch.cat([words, self.npmi_norm.shortfall(npmi)[:, None], addition, -length], 1).relu()


def sentence_npmi(batch: ScoredBatch) -> Tensor:
    """[B], 0 for a padding row."""
    tm = batch.tm.detach().sum(1)
    joint_surprisal = -(tm + batch.source_lm.sum(1))
    return ((tm - batch.target_lm.sum(1)) / joint_surprisal.clamp(min=1e-6)).clamp(max=1)


def _unexplained_end(batch: ScoredBatch) -> Tensor:
    """[B, 1] how far the translation model falls behind the language model on its worst prefix or suffix."""
    lead = (batch.tm.detach() - batch.target_lm).cumsum(1)
    least, most = lead.aminmax(dim=1, keepdim=True)
    return torch.maximum(-least, most - lead[:, -1:])


def _quality(deviations: Tensor) -> Tensor:
    return torch.sigmoid(STEEPNESS * (LIMIT - deviations.norm(dim=1)))
