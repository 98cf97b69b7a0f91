"""A variant of `npmi` in which a word's pieces share their mean weight.

Later pieces follow from the first, with or without the source, so NPMI may give them too little weight.
"""

from dataclasses import replace

import torch
from torch import Tensor

from onmt_npmi.objectives import ScoredBatch, Settings, Weighting
from onmt_npmi.objectives.npmi import Npmi


class WordNpmi(Npmi):
    starts_word: Tensor  # [V]

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        starts = [token.startswith("▁") or token == "</s>" for token in settings.target_tokens]
        self.register_buffer("starts_word", torch.tensor(starts), persistent=False)

    def forward(self, batch: ScoredBatch) -> Weighting:
        weighting, mask = super().forward(batch), batch.target_mask
        word = (self.starts_word[batch.target] | ~mask).cumsum(1)  # [B, T]
        together = (word[:, :, None] == word[:, None, :]).float()  # [B, T, T]
        means = (together * weighting.weights[:, None, :]).sum(2) / together.sum(2)  # [B, T]
        return replace(weighting, weights=means * mask)
