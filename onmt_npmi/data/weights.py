"""A weight for each line of a training corpus: one number a line, or the `quality` in a table of scores."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from onmt_npmi.errors import UserError
from onmt_npmi.text.lines import read_lines
from onmt_npmi.text.sheets import Sheet, plain_number

_MOST = 1000  # more is a slip, such as a lost decimal point, and could overflow half precision


def read_weights(path: Path, lines: int) -> np.ndarray:
    """[lines]"""
    weights = np.fromiter(_checked(path), np.float32)
    if len(weights) != lines:
        raise UserError(f"{path}: has {len(weights):,} weights, but its corpus has {lines:,} lines")
    if not weights.any():
        raise UserError(f"{path}: every weight is 0")
    return weights


def _checked(path: Path) -> Iterator[float]:
    for number, cell in _cells(path):
        weight = plain_number(cell)
        if weight is None or not 0 <= weight <= _MOST:
            raise UserError(f"{path}:{number}: the weight '{cell[:40]}' is not a number from 0 to {_MOST:,}")
        yield weight


def _cells(path: Path) -> Iterator[tuple[int, str]]:
    """Each weight, after its line in this file."""
    if plain_number(next(read_lines(path, None), "0").strip()) is not None:
        yield from enumerate(map(str.strip, read_lines(path, None)), start=1)
        return
    rows = Sheet(path, ["line", "quality"], long_lines="keep", strict=False).rows(["line", "quality"])
    for expected, (number, (line, quality)) in enumerate(rows, start=1):
        if plain_number(line) != expected:
            raise UserError(f"{path}:{number}: expected the row of line {expected}; sort the table by `line`")
        yield number, quality
