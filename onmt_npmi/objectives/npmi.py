"""Weights from normalised pointwise mutual information. The formulas are in `npmi_kernels`."""

from npmi_kernels import npmi_weights_from_logprobs
from onmt_npmi.objectives.base import Objective, ScoredBatch, Weighting


class Npmi(Objective):
    language_models = ("source", "target")
    default_schedule = "exponential"

    def forward(self, batch: ScoredBatch) -> Weighting:
        scores = npmi_weights_from_logprobs(
            batch.tm.detach(),
            batch.target_lm,
            batch.source_lm,
            batch.target_mask,
            batch.source_mask,
            c=batch.c,
            cap=self.settings.cap,
            levels=self.settings.levels,
            backend=self.settings.backend,
        )
        return Weighting(weights=scores.weights, sentence_npmi=scores.sentence_npmi, guarded=scores.guarded)
