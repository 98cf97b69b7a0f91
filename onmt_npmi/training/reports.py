"""The host's log lines and TensorBoard curves, with our figures added, and the checks that they allow."""

import time
from argparse import Namespace
from typing import Any

from onmt.utils.logging import logger
from onmt.utils.report_manager import build_report_manager

from onmt_npmi.errors import UserError
from onmt_npmi.ranks import Ranks
from onmt_npmi.training.tally import Tally, Totals

LOW_ESS = 0.2
LOW_ESS_REPORTS = 3
FP16_OVERFLOWS = 5

_MODELS = {"tm": "translation model", "source": "source language model", "target": "target language model"}


class Reports:
    def __init__(self, opt: Namespace, tally: Tally, ranks: Ranks) -> None:
        self.opt, self.tally, self.ranks = opt, tally, ranks
        self.manager = build_report_manager(opt, ranks.rank)
        self.manager.start()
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
        statistics = self._period.as_statistics(figures, self._period_start)
        self.manager.report_training(step, self.opt.train_steps, learning_rate, patience, statistics)
        self._begin_period()
        self._low_ess_reports = self._low_ess_reports + 1 if figures.get("ess", 1) < LOW_ESS else 0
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
        statistics = totals.as_statistics(figures, self._period_start)
        self.manager.report_step(learning_rate, None, step, valid_stats=statistics)
        for name, value in figures.items():
            logger.info(f"Validation {'NPMI' if name == 'npmi' else name}: {value:g}")
        basics = {
            "perplexity": statistics.ppl(),
            "accuracy": statistics.accuracy(),
            "bleu": None,
            "npmi": None,
        }
        return basics | {name.lower(): value for name, value in figures.items()}

    def close(self) -> None:
        if self.manager.tensorboard_writer is not None:
            self.manager.tensorboard_writer.close()

    def _begin_period(self) -> None:
        self._period, self._period_start = Totals(), time.time()


def diverged(what: str, step: int) -> UserError:
    return UserError(
        f"{what} is not finite by step {step}. Nothing more was saved, and earlier checkpoints are kept. "
        "Try a lower learning_rate, or set max_grad_norm"
    )
