"""A parallel corpus as streams of pairs."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

Pair = tuple[str, str]  # source, target


@dataclass(frozen=True, kw_only=True)
class Splits:
    """Each stream is read once, so a corpus need not fit in memory."""

    train: Iterable[Pair]
    valid: Iterable[Pair]
    test: Iterable[Pair] | None = None
    inputs: tuple[Path, ...] = ()  # the files behind the streams, which nothing may overwrite


def is_blank(pair: Pair) -> bool:
    return not (pair[0].strip() and pair[1].strip())
