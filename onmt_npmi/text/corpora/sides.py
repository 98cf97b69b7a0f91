"""Which two of a file's columns or languages are the source and the target."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from onmt_npmi.errors import UserError

Row = tuple[int, Any, Any]  # line, source, target; None for a side that it lacks
Record = tuple[int, dict[str, Any]]  # line, and the values by their headings

_ROLES = (("source", "target"), ("src", "tgt"), ("src", "trg"))
_MOST_LISTED = 30


class UnclearSides(UserError):
    """The file does not hold the sides that were named, or holds them twice."""


class Sides:
    def __init__(self, path: Path, pair: str | None, columns: str | None) -> None:
        self.path, self.by_columns = path, bool(columns)
        self.wanted: tuple[str, ...] = ()
        if spelt := columns or pair:
            self.wanted = tuple(map(_folded, spelt.split("," if columns else "-")))
            if len(self.wanted) != 2 or len({*self.wanted} - {""}) != 2:
                raise UserError(
                    f"'{spelt}' does not name two sides, as --pair de-en, --pair pt_BR-en or --columns A,B do"
                )
        self.seen: dict[str, None] = {}  # the names that the file holds, in order
        self.find = lru_cache(1_000)(self._find)

    def _find(self, names: tuple[str, ...]) -> tuple[int, int] | None:
        """The places of both sides. `de` finds `de-DE`; `source` and `target` serve if no language does."""
        if len(self.seen) < _MOST_LISTED:
            self.seen |= dict.fromkeys(filter(None, names[:_MOST_LISTED]))
        folded = list(map(_folded, names))
        for wanted in [self.wanted] if self.by_columns else filter(None, [self.wanted, *_ROLES]):
            sources, targets = (_places(name, folded) for name in wanted)
            if sources and targets:
                if len(sources) > 1 or len(targets) > 1 or sources == targets:
                    raise self.refusal(f"{' and '.join(wanted)} can be read in several ways")
                return sources[0], targets[0]
        return None

    def pick(self, line: int, record: Mapping[str, Any]) -> Row:
        if places := self.find(names := tuple(record)):
            return line, record[names[places[0]]], record[names[places[1]]]
        return line, None, None

    def other_than(self, name: str) -> str:
        return self.wanted[bool(_places(self.wanted[0], [_folded(name)]))]

    def refusal(self, problem: str) -> UnclearSides:
        held = ", ".join(f"{name!r:.40}" for name in self.seen) or "nothing"
        return UnclearSides(
            f"{self.path}: {problem}. The file holds {held}. "
            "Name the source and the target with --pair (such as de-en) or --columns A,B"
        )


@dataclass
class Format:
    path: Path
    sides: Sides
    encoding: str

    def rows(self) -> Iterator[Row]:
        return (self.sides.pick(*record) for record in self.records())

    def records(self) -> Iterator[Record]:
        raise UserError(f"{self.path}: this format holds only pairs; save it as TSV or JSON Lines")

    def write(self, file: IO[bytes], wanted: Iterable[bool]) -> None:
        """Copy the file without some rows. `wanted` has an entry for each of `rows`."""
        raise NotImplementedError


def _folded(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def _places(wanted: str, names: list[str]) -> list[int]:
    regional = re.compile(re.escape(wanted) + r"(-\w{2,4})+")
    exact = [place for place, name in enumerate(names) if name == wanted]
    return exact or [place for place, name in enumerate(names) if regional.fullmatch(name)]
