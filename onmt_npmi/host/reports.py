"""OpenNMT-py's log lines, TensorBoard curves and translation metrics."""

from collections.abc import Callable, Mapping, Sequence

from onmt.scorers import get_scorers_cls
from onmt.utils.report_manager import build_report_manager
from onmt.utils.statistics import Statistics

from onmt_npmi.host.options import Options, namespace

Sums = Mapping[str, float]  # as `training.tally` names them
Metric = Callable[[list[str], list[str]], float]  # of translations and their references


def build_metrics(opt: Options, names: Sequence[str]) -> dict[str, Metric]:
    return {name: kind(namespace(opt)).compute_score for name, kind in get_scorers_cls(names).items()}


def statistics(totals: Sums, figures: dict[str, float], start_time: float) -> Statistics:
    summed = Statistics(
        loss=totals["tm/loss"],
        n_batchs=max(totals["tm/batches"], 1),
        n_sents=totals["tm/sentences"],
        n_words=max(totals["tm/tokens"], 1),
        n_correct=totals["tm/correct"],
        computed_metrics=figures,
    )
    summed.n_src_words, summed.start_time = totals["tm/source_tokens"], start_time
    return summed


class Reporter:
    """Shows `figures` beside the host's own, which it works out from `totals`."""

    def __init__(self, opt: Options, rank: int) -> None:
        self.train_steps = namespace(opt).train_steps
        self.manager = build_report_manager(namespace(opt), rank)
        self.manager.start()

    def training(
        self,
        step: int,
        learning_rate: float,
        patience: int | None,
        totals: Sums,
        figures: dict[str, float],
        since: float,
    ) -> None:
        summed = statistics(totals, figures, since)
        self.manager.report_training(step, self.train_steps, learning_rate, patience, summed)

    def validation(
        self, step: int, learning_rate: float, totals: Sums, figures: dict[str, float], since: float
    ) -> dict[str, float]:
        """Returns the perplexity and the accuracy."""
        summed = statistics(totals, figures, since)
        self.manager.report_step(learning_rate, None, step, valid_stats=summed)
        return {"perplexity": summed.ppl(), "accuracy": summed.accuracy()}

    def close(self) -> None:
        if self.manager.tensorboard_writer is not None:
            self.manager.tensorboard_writer.close()
