"""The report's plots, each an SVG image in a data address."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy import stats

from onmt_npmi.human_eval.statistics import Row

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name may hold dollar signs
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "onmt-npmi",  # the same ratings give the same page
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
}
_MAX_LABEL = 32  # characters; the tables have the whole name


def system_colours(systems: Sequence[str]) -> dict[str, str]:
    pairs = matplotlib.colormaps["tab20"](range(20))  # dark, light, dark, ...
    palette = [*pairs[::2], *pairs[1::2]]
    return {system: to_hex(palette[index % len(palette)]) for index, system in enumerate(systems)}


@contextmanager
def plot_style() -> Iterator[None]:
    """Every plot is drawn within this."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def distributions(means: list[Row], scores: dict[str, list[float]], colours: dict[str, str]) -> str:
    """A violin of each system's sentence scores, with the mean and its interval."""
    axes = _axes(width=9, height=0.7 + 0.55 * len(means))
    for y, row in enumerate(means):
        values = scores[row["system"]]
        if np.ptp(values) > 1e-9:
            grid = np.linspace(min(values), max(values), 100)
            density = stats.gaussian_kde(values, bw_method=0.35)(grid)
            half = 0.42 * density / density.max()
            axes.fill_between(grid, y - half, y + half, color=colours[row["system"]], alpha=0.55, linewidth=0)
        _point(axes, row, y, "black")
        axes.text(1.01, y, f"mean {row['mean']:.2f}", va="center", transform=axes.get_yaxis_transform())
    _name_rows(axes, [row["system"] for row in means])
    axes.set_xlabel("score of a sentence")
    return _address(axes)


def splits(parts: dict[str, Row], colours: dict[str, str]) -> str:
    """Each system's mean and interval in each part: a rater group or a domain."""
    axes = _axes(width=9, height=0.7 + len(parts) * (0.2 + 0.13 * len(colours)))
    offsets = _offsets(list(colours))
    for y, part in enumerate(parts.values()):
        for row in part["means"]:
            _point(axes, row, y + offsets[row["system"]], colours[row["system"]])
        if y % 2:
            axes.axhspan(y - 0.5, y + 0.5, color="#f4f4f4", zorder=0)
    _name_rows(axes, list(parts))
    axes.set_xlabel("mean score")
    return _address(axes)


def error_rates(errors: dict[str, Row], colours: dict[str, str]) -> str:
    axes = _axes(width=9, height=3.4)
    offsets = _offsets(list(colours))
    for x, analysis in enumerate(errors.values()):
        for row in analysis["means"]:
            axes.bar(
                x + offsets[row["system"]], row["mean"], 0.75 / len(colours), color=colours[row["system"]]
            )
    axes.set_xticks(range(len(errors)), [textwrap.fill(_label(name), 10) for name in errors])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlim(-0.5, len(errors) - 0.5)
    axes.set_ylim(bottom=0)
    axes.set_ylabel("sentences with an error")
    axes.grid(axis="y")
    return _address(axes)


def turing(tests: list[Row], colours: dict[str, str]) -> str:
    """Each rater's accuracy: a full bar where they told the machine from the human, else a pale one."""
    axes = _axes(width=9, height=0.7 + 0.27 * len(tests))
    for y, test in enumerate(tests):
        axes.barh(
            y, test["accuracy"], 0.7, color=colours[test["system"]], alpha=1 if test["told_apart"] else 0.35
        )
    axes.axvline(0.5, color="black", linestyle="--", linewidth=1)
    _name_rows(axes, [test["rater"] for test in tests])
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("accuracy (guessing gives 50%)")
    return _address(axes)


def _axes(*, width: float, height: float) -> Axes:
    return Figure(figsize=(width, height), layout="constrained").subplots()


def _offsets(systems: list[str]) -> dict[str, float]:
    """Places for the systems side by side, around 0."""
    return {system: 0.8 * ((index + 0.5) / len(systems) - 0.5) for index, system in enumerate(systems)}


def _point(axes: Axes, row: Row, y: float, colour: str) -> None:
    if row["interval"]:
        axes.plot(row["interval"], [y, y], color=colour, linewidth=1.5)
    axes.plot(row["mean"], y, "o", color=colour, markersize=5)


def _name_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), [_label(name) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")


def _label(name: str) -> str:
    name = "".join(character if character.isprintable() else " " for character in name)
    # File names differ at their ends.
    return name if len(name) <= _MAX_LABEL else "…" + name[1 - _MAX_LABEL :]


def _address(axes: Axes) -> str:
    image = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(image, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
