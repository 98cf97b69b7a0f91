"""Writes the ladder's tables and figure, from its results alone."""

from pathlib import Path
from statistics import median
from typing import Any

from matplotlib.axes import Axes

from onmt_npmi.backtranslation.windows import describe_mix, describe_steps
from onmt_npmi.evaluation.settings import METRICS
from onmt_npmi.systems.report import drawing, write_tables
from onmt_npmi.systems.results import Results
from onmt_npmi.systems.tables import Table, score_table


def write_report(results: Results, path: Path) -> str:
    """Write `.md`, `.tex` and `.png` beside `path`, the results' JSON file, and return the Markdown."""
    _plot(results, path.with_suffix(".png"))
    counts = [
        _count_table(title, results[key]) for key, title in (("monolingual", "text"), ("corpora", "corpus"))
    ]
    tables = [score_table(results, {}), _model_table(results), *counts]
    return write_tables([table for table in tables if len(table.lines) > 1], path)


def _metric(results: Results) -> str:
    """What the windows' figures under `bleu` are."""
    return METRICS[results.get("ranked_by", "bleu")]


def _model_table(results: Results) -> Table:
    lines = [
        ["system", "checkpoints", "blocks", f"greedy valid {_metric(results)}", "model, in the output folder"]
    ]
    for entry in (*results["rows"], *results["reverse_models"]):
        for choice in entry["chosen"]:
            language = choice["original_language"]
            lines.append(
                [
                    f"{entry['name']}, originally {language}" if language else entry["name"],
                    describe_steps(choice["steps"]),
                    describe_mix(choice["blocks"]) or "-",
                    f"{choice['by_original_language'].get(language, choice['bleu']):.2f}",
                    str(Path(entry["model"]).with_name(choice["file"])),
                ]
            )
    return Table(lines=lines)


def _count_table(title: str, counts: dict[str, dict[str, int]]) -> Table:
    rows = [[name, *(f"{count:,}" for count in found.values())] for name, found in counts.items()]
    return Table(lines=[[title, *next(iter(counts.values()), ())], *rows])


def _plot(results: Results, path: Path) -> None:
    """A column for each round: scores above, novel translations below."""
    rounds = sorted({curve["round"] for curve in results["curves"]})
    with drawing(path, (1 + 4.2 * len(rounds), 6.4)) as figure:
        grid = figure.subplots(
            2, len(rounds), sharex="col", sharey="row", squeeze=False, height_ratios=(5, 2)
        )
        for number, (above, below) in zip(rounds, grid.T, strict=True):
            curves = [curve for curve in results["curves"] if curve["round"] == number]
            for index, curve in enumerate(curves):
                _draw(curve, above, below, f"C{index % 10}", results["window"])
            shaded = next((curve for curve in curves if any(curve["single"]["block"])), None)
            if shaded:  # rungs can differ in their blocks, so the legend says whose these are
                _shade(above, shaded["single"], f"{shaded['name']}: authentic blocks")
                _shade(below, shaded["single"], None)
            above.set(title=f"round {number}")
            above.legend(loc="lower right", fontsize="small", frameon=True)
            below.set(xlabel="step")
        grid[0, 0].set(ylabel=f"validation {_metric(results)} (greedy)")
        grid[1, 0].set(ylabel="novel translations, %")
        usual = min(median(curve["single"]["bleu"] or [0]) for curve in results["curves"])
        grid[0, 0].set_ylim(bottom=max(usual - 6, 0))  # the first checkpoints would squeeze the rest together


def _draw(curve: dict[str, Any], above: Axes, below: Axes, colour: str, window: int) -> None:
    single, averaged = curve["single"], curve["averaged"]
    label = f"{curve['name']}: single checkpoints"
    above.plot(single["step"], single["bleu"], ".-", color=colour, linewidth=0.7, markersize=3, label=label)
    label = f"{curve['name']}: averages of {window}"
    above.plot(averaged["step"], averaged["bleu"], color=colour, linewidth=2, label=label)
    if averaged["novel"]:
        below.plot(
            averaged["step"], [100 * count / curve["segments"] for count in averaged["novel"]], color=colour
        )


def _shade(axes: Axes, single: Any, label: str | None) -> None:
    for start, end, block in zip([0, *single["step"]], single["step"], single["block"], strict=False):
        if block == "authentic":
            axes.axvspan(start, end, color="#f0e6cc", linewidth=0, zorder=0, label=label)
            label = None
