"""The margin loss (Miao et al., 2021): push the translation model ahead of the language model."""

from onmt_npmi.objectives.base import Objective, Option, ScoredBatch, Weighting

MAX_NEGATIVE_SHARE = 0.3


class Margin(Objective):
    language_models = ("target",)
    default_schedule = "step"  # an untrained model is behind on most tokens, and would drop every pair
    options = {"margin_lambda": Option(5.0, "The weight of the margin term.")}  # noqa: RUF012

    def forward(self, batch: ScoredBatch) -> Weighting:
        weights = batch.target_mask.float()  # [B, T]
        probability = batch.tm.exp()
        margin = probability - batch.target_lm.exp()  # [B, T], 0 on padding
        if "sentence" in self.settings.levels:
            dropped = (margin < 0).sum(1) > MAX_NEGATIVE_SHARE * weights.sum(1)  # [B]
            weights = weights * (1 - batch.c * dropped[:, None])
        if "token" not in self.settings.levels:
            return Weighting(weights=weights)
        penalty = self.settings.options["margin_lambda"] * (1 - probability) * (1 - margin**5) / 2
        return Weighting(weights=weights, added_loss=batch.c * (weights * penalty).sum())
