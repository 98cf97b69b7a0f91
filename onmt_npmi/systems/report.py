"""Writes results, and their tables and figures beside them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from onmt_npmi.files import atomic_write, sole_writer, write_json
from onmt_npmi.systems.results import Results
from onmt_npmi.systems.tables import Table

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name may hold dollar signs
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
}


def publish(results: Results, path: Path, report: Callable[[Results, Path], str]) -> str:
    """Store the results at `path`, and return their `report`."""
    # Copies of one command wait for the same last step, so they all arrive here at once.
    with sole_writer(path, wait=True):
        write_json(path, results)
        return report(results, path)


def write_tables(tables: Sequence[Table], path: Path) -> str:
    texts = {".md": "\n".join(map(Table.markdown, tables)), ".tex": "\n".join(map(Table.latex, tables))}
    for suffix, text in texts.items():
        with atomic_write(path.with_suffix(suffix)) as file:
            file.write(text)
    return texts[".md"]


@contextmanager
def drawing(path: Path, size: tuple[float, float]) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=size, layout="constrained")
        yield figure
        with atomic_write(path, binary=True) as file:
            figure.savefig(file, format="png", dpi=110)
