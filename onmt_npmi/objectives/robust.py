"""Training on a noisy corpus: pairs that look wrong lose their weight, and no pair gains any."""

from torch import Tensor

from onmt_npmi.objectives.base import Objective, ScoredBatch, Settings, Weighting
from onmt_npmi.objectives.quality import Quality


class Robust(Objective):
    language_models = ("source", "target")

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.quality = Quality(settings.source_tokens, settings.target_tokens)

    def forward(self, batch: ScoredBatch) -> Weighting:
        weights = self.quality.observe(batch)[:, None] * batch.target_mask
        return Weighting(weights=weights, sentence_npmi=_sentence_npmi(batch))


def _sentence_npmi(batch: ScoredBatch) -> Tensor:
    """[B] for the reports; 0 for a padding row."""
    tm = batch.tm.detach().sum(1)
    joint_surprisal = -(tm + batch.source_lm.sum(1))
    return ((tm - batch.target_lm.sum(1)) / joint_surprisal.clamp(min=1e-6)).clamp(max=1)
