"""`save_average`: the one model that a finished run leaves."""

import shlex

from onmt_npmi.checkpoints.average import write_average
from onmt_npmi.checkpoints.run import Run
from onmt_npmi.checkpoints.stored import StoredModel
from onmt_npmi.evaluation.settings import METRICS
from onmt_npmi.log import logger

# A short run's best checkpoints include early ones, which would spoil the mean.
NEARLY_BEST = 0.97


def write_final_model(run: Run, *, most: int, metric: str) -> None:
    """The mean of the best checkpoints, up to `most` of them."""
    out = run.average_path
    scores = {path: (StoredModel(path).extension.validation or {})[metric] for path in run.best(most, metric)}
    best = max(scores.values(), default=0)
    chosen = [path for path, score in scores.items() if score >= NEARLY_BEST * best] or run.last(1)
    steps = ", ".join(str(entry["step"]) for entry in write_average(chosen, out))
    verdict = f" The best validation {METRICS[metric]} was {best:.1f}." if scores else ""
    logger.info(f"Wrote {out}, the mean of steps {steps}.{verdict}")
    logger.info(
        f"Next: onmt-npmi translate --model {shlex.quote(str(out))} --src SOURCE_FILE --out OUTPUT_FILE"
    )
