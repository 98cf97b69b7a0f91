"""One bar chart of the weighted head for each device and main shape."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.tables import BARE, Run, spell

OURS, OTHERS, FLOOR = "#0b6e99", "#9aa5ad", "#33393d"


def draw(runs: Sequence[Run], path: Path) -> None:
    heights = [3 + len(run.at("head", run.main_shapes[0])) for run in runs]
    figure = Figure(figsize=(11, 0.4 + 0.27 * sum(heights)), layout="constrained")
    figure.suptitle("Weighted head, forward and backward: milliseconds (ours in blue)")
    for run, pair in zip(
        runs, figure.subplots(len(runs), 2, squeeze=False, height_ratios=heights), strict=True
    ):
        for shape, axes in zip(run.main_shapes, pair, strict=True):
            times = {name: 1e3 * row["seconds"] for name, row in run.at("head", shape).items()}
            names = sorted(times, key=lambda name: -times[name])
            colours = [
                FLOOR if name == BARE else OURS if name.split(",")[0] in {"torch", "triton"} else OTHERS
                for name in names
            ]
            axes.bar_label(
                axes.barh(names, [times[name] for name in names], color=colours), fmt="%.4g", padding=3
            )
            axes.set_title(f"{run.hardware}\n{spell(shape)}", fontsize=10, loc="left")
            axes.set_xticks([])
            axes.margins(x=0.15)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
    with matplotlib.rc_context({"svg.hashsalt": "npmi", "svg.fonttype": "none"}):  # same figures, same file
        figure.savefig(path, metadata={"Date": None})
