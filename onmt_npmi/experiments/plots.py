"""Validation BLEU, NPMI and c against steps."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from onmt_npmi.systems.report import drawing
from onmt_npmi.systems.results import Results

_PANELS = {
    "bleu": "validation BLEU (greedy)",
    "npmi": "validation NPMI",
    "c": "c, the weighted share of the loss",
}
_DASHES = ("-", "--", ":")  # for when the ten colours run out


def plot_curves(results: Results, path: Path) -> None:
    """Each line is a mean over seeds, in a band from the lowest seed to the highest."""
    with drawing(path, (12, 4.4)) as figure:
        lines = {}
        for axes, (key, title) in zip(figure.subplots(1, 3, sharex=True), _PANELS.items(), strict=True):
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
        for step, value in zip(run["curve"]["step"], run["curve"][key], strict=True):
            if value is not None:
                points[step].append(value)
    return dict(sorted(points.items()))
