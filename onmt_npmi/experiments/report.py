"""Writes an experiment's tables and plot, from its results alone."""

from pathlib import Path

from onmt_npmi.experiments.plots import plot_curves
from onmt_npmi.systems.report import publish as publish
from onmt_npmi.systems.report import write_tables
from onmt_npmi.systems.results import Results
from onmt_npmi.systems.tables import score_table


def write_report(results: Results, path: Path) -> str:
    """Write `.md`, `.tex` and `.png` beside `path`, the results' JSON file, and return the Markdown."""
    counts = [(len(row["runs"]), len(row["seeds"])) for row in results["rows"]]
    seeds = [str(done) if done == due else f"{done} of {due}" for done, due in counts]
    plot_curves(results, path.with_suffix(".png"))
    return write_tables([score_table(results, {"seeds": seeds})], path)
