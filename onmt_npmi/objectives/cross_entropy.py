"""Plain cross-entropy: the baseline, on the same fast path as the rest."""

from onmt_npmi.objectives.base import Objective, ScoredBatch, Weighting


class CrossEntropy(Objective):
    def forward(self, batch: ScoredBatch) -> Weighting:
        return Weighting(weights=batch.target_mask.float())
