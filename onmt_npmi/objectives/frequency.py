"""Token weights from corpus frequency (Gu et al., 2020): rare words count for more."""

import math

from torch import Tensor

from onmt_npmi.errors import UserError
from onmt_npmi.objectives.base import Objective, Option, ScoredBatch, Settings, Weighting


class Frequency(Objective):
    options = {  # noqa: RUF012
        "frequency_form": Option("exponential", "exponential, exp(-T n), or chi_square, n^2 exp(-T n)."),
        "frequency_temperature": Option(1.75, "T, where n is a token's count over the median count."),
    }
    by_token: Tensor  # [Vt]

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        form, counts = settings.options["frequency_form"], settings.target_counts
        if form not in ("exponential", "chi_square"):
            raise UserError(f"frequency_form is '{form}'; it must be exponential or chi_square")
        if counts is None or not counts.any():
            raise UserError(
                "objective 'frequency' needs a target vocabulary file with a count for each token"
            )
        counted = counts > 0  # special tokens, EOS among them, have no count and keep the weight 1
        n = counts.double() / counts[counted].double().quantile(0.5)
        log_f = -settings.options["frequency_temperature"] * n + (2 * n.log() if form == "chi_square" else 0)
        relative = (log_f - log_f[counted].max()).exp().where(counted, 0.0)
        self.register_buffer("by_token", (1 + (math.e - 1) * relative).float(), persistent=False)

    def forward(self, batch: ScoredBatch) -> Weighting:
        return Weighting(weights=self.by_token[batch.target] * batch.target_mask)
