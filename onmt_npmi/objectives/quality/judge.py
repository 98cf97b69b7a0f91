"""A pair's quality, judged against running statistics of the training corpus.

Each check gives a deviation: how far the pair lies on the bad side of the corpus's typical pair, in
units of the spread among good pairs. Their Euclidean norm sets the quality, and the largest is the reason.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from onmt_npmi.objectives.base import ScoredBatch
from onmt_npmi.objectives.quality.surface import Measures, Surface
from onmt_npmi.objectives.running import RunningQuantiles

REASONS = ("ok", "misaligned", "copy", "addition", "source_language", "target_language", "omission")

LIMIT = 3.0  # the distance at which the quality is a half
STEEPNESS = 3.0

# Overlap, length, and the rarity of each side.
_RANGES = [(0.0, 1.0), (-3.0, 3.0), (-3.0, 3.0), (-3.0, 3.0)]
_LEAST_SPREAD = [0.17, 0.05, 0.05, 0.05]
_UNSEEN_SPREAD = [0.17, 0.25, 100.0, 100.0]  # before any statistics, language cannot be judged
_MEDIAN_TO_DEVIATION = 1.4826  # of a normal distribution's absolute values

# NPMI has a natural zero, so one figure calibrates it: a level that only true translations reach.
_LEVEL_QUANTILE = 0.75
_UNSEEN_LEVEL = 0.3
NPMI_SPREAD, NPMI_LEAST_SPREAD = 0.22, 0.01
NPMI_TRUSTED = 0.04  # under this level the translation model is hardly ahead of the language model

SETTLING_BATCHES = 50  # batches are sorted by length, so a few of them say little about the corpus
_UNFILTERED_EVERY = 16  # such a batch counts whole, so that no first impression can last for ever


class Judgement(NamedTuple):
    quality: Tensor  # [B] from 0 to 1; under 0.5, the pair is likely noise
    reason: Tensor  # [B] index into REASONS; 0 where the quality is 0.5 or more


class Quality(torch.nn.Module):
    """An objective keeps this as its `quality`, and the statistics then travel in its checkpoints."""

    batches: Tensor  # [] observed so far
    centre: Tensor  # [4] of the surface measures
    spread: Tensor  # [4]
    least_spread: Tensor  # [4]
    level: Tensor  # [1] of sentence NPMI

    def __init__(self, source_tokens: Sequence[str], target_tokens: Sequence[str]) -> None:
        super().__init__()
        self.surface = Surface(source_tokens, target_tokens)
        self.values_and_offsets = RunningQuantiles(_RANGES + [(0.0, 1.0)] * len(_RANGES))
        self.npmis = RunningQuantiles([(-0.25, 0.75)])
        self.register_buffer("batches", torch.tensor(0))
        self.register_buffer("centre", torch.zeros(len(_RANGES)))
        self.register_buffer("spread", torch.tensor(_UNSEEN_SPREAD))
        self.register_buffer("least_spread", torch.tensor(_LEAST_SPREAD), persistent=False)
        self.register_buffer("level", torch.tensor([_UNSEEN_LEVEL]))

    def restore(self, objective_state: Mapping[str, Tensor]) -> bool:
        """Load the statistics from a checkpoint's objective buffers. False if it has too few, or none."""
        if objective_state.get("quality.batches", 0) < SETTLING_BATCHES:
            return False
        self.load_state_dict({name: objective_state[f"quality.{name}"] for name in self.state_dict()})
        return True

    def judge(self, batch: ScoredBatch) -> Judgement:
        """Each row's result depends on that row and on the statistics alone."""
        deviations = self._deviations(self.surface.measure(batch), sentence_npmi(batch))
        quality = _quality(deviations)
        return Judgement(quality, (deviations.argmax(1) + 1) * (quality < 0.5))

    def observe(self, batch: ScoredBatch, npmi: Tensor) -> Tensor:
        """The quality [B] of a training batch, 1 until the statistics settle. They then learn from it."""
        measures = self.surface.measure(batch)
        deviations = self._deviations(measures, npmi) * (self.batches >= SETTLING_BATCHES)
        quality = _quality(deviations)

        # Only good pairs say what is typical. The level hears every pair whose surface is sound:
        # it must be free to fall, and copies, which have the highest NPMI of all, must not raise it.
        real = batch.target_mask[:, 0]
        self.batches += 1
        unfiltered = self.batches % _UNFILTERED_EVERY == 0
        good = real & ((quality >= 0.5) | unfiltered)
        sound = real & ((deviations[:, 1:].amax(1) < LIMIT) | unfiltered)

        # Memory grows with the run, so that no length of run needs its own setting. NPMI moves faster.
        slowly = 1 - 1 / (self.batches / 4).clamp(25, 2000)
        offsets = ((measures.values - self.centre) * measures.reliability).abs()
        self.surface.count(measures, good, slowly)
        self.values_and_offsets.add(torch.cat([measures.values, offsets], 1), good[:, None], slowly)
        self.npmis.add(npmi[:, None], sound[:, None], slowly**4)

        centre, offset = self.values_and_offsets.quantile(0.5).chunk(2)
        self.centre.copy_(centre)
        torch.maximum(_MEDIAN_TO_DEVIATION * offset, self.least_spread, out=self.spread)
        self.level.copy_(self.npmis.quantile(_LEVEL_QUANTILE))
        return quality

    def _deviations(self, measures: Measures, npmi: Tensor) -> Tensor:
        """[B, 6], in the order of REASONS[1:]."""
        surface = (measures.values - self.centre) * measures.reliability / self.spread  # [B, 4]
        trust = (self.level / NPMI_TRUSTED).clamp(0, 1)
        shortfall = (self.level - npmi[:, None]) * (
            trust / (NPMI_SPREAD * self.level.abs() + NPMI_LEAST_SPREAD)
        )
        return torch.cat([shortfall, surface, -surface[:, 1:2]], 1).relu()


def sentence_npmi(batch: ScoredBatch) -> Tensor:
    """[B], 0 for a padding row."""
    tm = batch.tm.detach().sum(1)
    joint_surprisal = -(tm + batch.source_lm.sum(1))
    return ((tm - batch.target_lm.sum(1)) / joint_surprisal.clamp(min=1e-6)).clamp(max=1)


def _quality(deviations: Tensor) -> Tensor:
    return torch.sigmoid(STEEPNESS * (LIMIT - deviations.norm(dim=1)))
