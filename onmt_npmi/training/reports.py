"""A run's figures for the log and TensorBoard, and the checks that they allow."""

import time
from typing import Any

from onmt_npmi.errors import UserError
from onmt_npmi.host.reports import Reporter
from onmt_npmi.log import logger
from onmt_npmi.ranks import Ranks
from onmt_npmi.settings import TrainingSettings
from onmt_npmi.settings.checks import best_metric
from onmt_npmi.training.tally import Tally, Totals

LOW_ESS = 0.2
LOW_ESS_REPORTS = 3
FP16_OVERFLOWS = 5

_MODELS = {"tm": "translation model", "source": "source language model", "target": "target language model"}


class Reports:
    def __init__(self, opt: TrainingSettings, tally: Tally, ranks: Ranks) -> None:
        self.opt, self.tally, self.ranks = opt, tally, ranks
        self.reporter = Reporter(opt, ranks.rank)
        self._low_ess_reports = 0
        self._begin_period()

    def check_losses(self, step: int) -> None:
        """Read the device's sums, and stop the run if a loss was not finite."""
        self._period.update(self.tally.collect(self.ranks))
        if self.opt.model_dtype == "fp16":  # the loss scaler skips such a step, so a few do no harm
            if self.tally.non_finite_streak(self.ranks) >= FP16_OVERFLOWS:
                raise diverged(f"the loss of {FP16_OVERFLOWS} batches in a row", step)
            return
        for group, model in _MODELS.items():
            if self._period[f"{group}/non_finite"]:
                raise diverged(f"the {model}'s loss", step)

    def report_training(
        self, step: int, learning_rate: float, patience: int | None, figures: dict[str, float]
    ) -> None:
        self.check_losses(step)
        figures = {**figures, **self._period.figures()}
        self.reporter.training(step, learning_rate, patience, self._period, figures, self._period_start)
        self._begin_period()
        uneven = 0 < figures.get("ess", 1) < LOW_ESS  # at 0 no token has weight, and the loss is an added one
        self._low_ess_reports = self._low_ess_reports + 1 if uneven else 0
        if self._low_ess_reports == LOW_ESS_REPORTS:
            remedy = (
                "Use weight_schedule: exponential, which keeps a share of the plain loss."
                if figures.get("c") == 1
                else "Raise weight_tau, or lower weight_c0 or weight_cap."
            )
            logger.warning(
                f"The effective sample size has stayed under {LOW_ESS:.0%}: a few tokens carry the whole loss. "
                + remedy
            )

    def report_validation(
        self, step: int, learning_rate: float, totals: Totals, metrics: dict[str, float]
    ) -> dict[str, Any]:
        """Log the figures, and return them as the run's history records them."""
        if totals["tm/non_finite"]:
            raise diverged("the validation loss", step)
        figures = {name: value for name, value in totals.figures().items() if name != "ess"} | metrics
        basics: dict[str, Any] = self.reporter.validation(
            step, learning_rate, totals, figures, self._period_start
        )
        for name, value in figures.items():
            logger.info(f"Validation {'NPMI' if name == 'npmi' else name}: {value:g}")
        if (ranking := best_metric(self.opt)) != "bleu":
            basics = {**basics, "ranked_by": ranking}
        return {**basics, "bleu": None, "npmi": None} | {
            name.lower(): value for name, value in figures.items()
        }

    def close(self) -> None:
        self.reporter.close()

    def _begin_period(self) -> None:
        self._period, self._period_start = Totals(), time.time()


def diverged(what: str, step: int) -> UserError:
    return UserError(
        f"{what} is not finite by step {step}. Nothing more was saved, and earlier checkpoints are kept. "
        "Try a lower learning_rate, or set max_grad_norm"
    )
