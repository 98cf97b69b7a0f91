"""Conditional bilingual mutual information (Zhang et al., 2022), with both statistics over the batch."""

import torch
from torch import Tensor

from onmt_npmi.objectives.base import Objective, ScoredBatch, Weighting

TOKEN_SCALE = 0.1
SENTENCE_SCALE = 0.3


class Cbmi(Objective):
    language_models = ("target",)
    default_schedule = "step"

    def forward(self, batch: ScoredBatch) -> Weighting:
        mask = batch.target_mask  # [B, T]
        lengths = mask.sum(1)  # [B]
        token = (batch.tm.detach() - batch.target_lm).double()  # [B, T]
        sentence = token.sum(1) / lengths.clamp(min=1)  # [B]

        relative = torch.ones_like(token)
        if "token" in self.settings.levels:
            relative *= torch.relu(1 + TOKEN_SCALE * _standardise(token, mask))
        if "sentence" in self.settings.levels:
            relative *= torch.relu(1 + SENTENCE_SCALE * _standardise(sentence, lengths > 0))[:, None]
        return Weighting(weights=((1 - batch.c) + batch.c * relative.float()) * mask)


def _standardise(values: Tensor, mask: Tensor) -> Tensor:
    count = mask.sum().clamp(min=1)
    centred = (values - (values * mask).sum() / count) * mask
    deviation = (centred.square().sum() / count).sqrt()
    # Equal values leave a deviation of rounding error, which must not be blown up to 1.
    return torch.where(deviation > 1e-9, centred / deviation, 0.0)
