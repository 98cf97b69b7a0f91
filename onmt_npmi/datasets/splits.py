"""A parallel corpus as streams of pairs."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

Pair = tuple[str, str]  # source, target
Row = tuple[str, int, Pair]  # the file and line that it comes from, and the pair


@dataclass(frozen=True, kw_only=True)
class Splits:
    """Each stream is read once, so a corpus need not fit in memory."""

    train: Iterable[Pair]
    valid: Iterable[Pair]
    test: Iterable[Pair] | None = None
    inputs: tuple[Path, ...] = ()  # the files behind the streams, which nothing may overwrite
    rows: Iterable[Row] | None = None  # `train` again, with any pairs that were held out from it
    held_out: bool = False  # whether `valid` comes from `rows`
    skipped: int = 0  # rows of the training files that lack a side
    old: Iterable[Row] | None = None  # a model's earlier data, to mix in when it is fine-tuned


def is_blank(pair: Pair) -> bool:
    return not (pair[0].strip() and pair[1].strip())


def spelling(text: str) -> str:
    """Equal for texts that differ only in white space or Unicode form."""
    return " ".join(normalize("NFC", text).split())
