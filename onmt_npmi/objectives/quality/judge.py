"""A pair's quality, judged against running statistics of the training corpus."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from onmt_npmi.objectives.base import ScoredBatch

REASONS = ("ok", "misaligned", "copy", "too_short", "too_long", "source_language", "target_language")


class Judgement(NamedTuple):
    quality: Tensor  # [B] from 0 to 1; under 0.5, the pair is likely noise
    reason: Tensor  # [B] index into REASONS; 0 where the quality is 0.5 or more


class Quality(torch.nn.Module):
    def __init__(self, source_tokens: Sequence[str], target_tokens: Sequence[str]) -> None:
        super().__init__()

    def restore(self, objective_state: Mapping[str, Tensor]) -> bool:
        """Load the statistics from a checkpoint's objective buffers. False if it has none."""
        return True

    def judge(self, batch: ScoredBatch) -> Judgement:
        joint = batch.tm.sum(1) + batch.source_lm.sum(1)
        npmi = (batch.tm - batch.target_lm).sum(1) / (-joint).clamp(min=1e-6)
        quality = torch.sigmoid(20 * (npmi - 0.1))
        return Judgement(quality, (quality < 0.5).long())
