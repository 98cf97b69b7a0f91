"""A control for `npmi`: the same weights, dealt to the batch's tokens at random.

They are as uneven as NPMI's, and say nothing about the token that they land on.
"""

from dataclasses import replace

import torch

from onmt_npmi.objectives import ScoredBatch, Weighting
from onmt_npmi.objectives.npmi import Npmi


class ShuffledNpmi(Npmi):
    def forward(self, batch: ScoredBatch) -> Weighting:
        weighting = super().forward(batch)
        real = weighting.weights[batch.target_mask]  # [N]
        dealt = real[torch.randperm(len(real), device=real.device)]
        return replace(weighting, weights=weighting.weights.masked_scatter(batch.target_mask, dealt))
