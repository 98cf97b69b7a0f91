"""Writes an experiment's tables and plot, from its results alone."""

from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from onmt_npmi.experiments.plots import plot_curves
from onmt_npmi.experiments.results import Results
from onmt_npmi.experiments.tables import Table, score_table
from onmt_npmi.files import atomic_write, write_json


def publish(results: Results, path: Path, report: Callable[[Results, Path], str]) -> str:
    """Store the results at `path`, and return their `report`."""
    # Copies of one command wait for the same last step, so they all arrive here at once.
    with FileLock(path.with_name(f".{path.name}.lock")):
        write_json(path, results)
        return report(results, path)


def write_report(results: Results, path: Path) -> str:
    """Write `.md`, `.tex` and `.png` beside `path`, the results' JSON file, and return the Markdown."""
    counts = [(len(row["runs"]), len(row["seeds"])) for row in results["rows"]]
    seeds = [str(done) if done == due else f"{done} of {due}" for done, due in counts]
    plot_curves(results, path.with_suffix(".png"))
    return write_tables([score_table(results, {"seeds": seeds})], path)


def write_tables(tables: Sequence[Table], path: Path) -> str:
    texts = {".md": "\n".join(map(Table.markdown, tables)), ".tex": "\n".join(map(Table.latex, tables))}
    for suffix, text in texts.items():
        with atomic_write(path.with_suffix(suffix)) as file:
            file.write(text)
    return texts[".md"]
