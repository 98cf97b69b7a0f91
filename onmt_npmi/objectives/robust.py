"""Training on a noisy corpus: pairs that look wrong lose their weight, and no pair gains any."""

from onmt_npmi.objectives.base import Objective, ScoredBatch, Settings, Weighting
from onmt_npmi.objectives.quality import Quality
from onmt_npmi.objectives.quality.judge import sentence_npmi


class Robust(Objective):
    language_models = ("source", "target")

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.quality = Quality(settings.source_tokens, settings.target_tokens)

    def forward(self, batch: ScoredBatch) -> Weighting:
        npmi = sentence_npmi(batch)
        quality = self.quality.observe(batch, npmi)
        return Weighting(weights=quality[:, None] * batch.target_mask, sentence_npmi=npmi)
