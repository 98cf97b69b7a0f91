"""Validation BLEU or chrF, NPMI and c against steps."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from onmt_npmi.evaluation.settings import METRICS, RANKING_METRICS
from onmt_npmi.systems.report import drawing
from onmt_npmi.systems.results import Results

_PANELS = {
    "npmi": "validation NPMI",
    "c": "c, the weighted share of the loss",
}
_DASHES = ("-", "--", ":")  # for when the ten colours run out


def plot_curves(results: Results, path: Path) -> None:
    """Each line is a mean over seeds, in a band from the lowest seed to the highest."""
    runs = [run for row in results["rows"] for run in row["runs"]]
    metric = next((name for name in RANKING_METRICS if _points(runs, name)), "bleu")
    panels = {metric: f"validation {METRICS[metric]} (greedy)", **_PANELS}
    with drawing(path, (12, 4.4)) as figure:
        lines = {}
        for axes, (key, title) in zip(figure.subplots(1, 3, sharex=True), panels.items(), strict=True):
            axes.set(title=title, xlabel="step")
            for index, row in enumerate(results["rows"]):
                if points := _points(row["runs"], key):
                    steps, colour = list(points), f"C{index % 10}"
                    means, lows, highs = (list(map(of, points.values())) for of in (fmean, min, max))
                    dashes = _DASHES[index // 10 % len(_DASHES)]
                    (lines[row["name"]],) = axes.plot(
                        steps, means, color=colour, linestyle=dashes, marker="."
                    )
                    axes.fill_between(steps, lows, highs, color=colour, alpha=0.15, linewidth=0)
        if lines:
            figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=min(len(lines), 4))


def _points(runs: list[dict[str, Any]], key: str) -> dict[int, list[float]]:
    points = defaultdict(list)
    for run in runs:
        for step, value in zip(run["curve"]["step"], run["curve"].get(key, ()), strict=False):
            if value is not None:
                points[step].append(value)
    return dict(sorted(points.items()))
