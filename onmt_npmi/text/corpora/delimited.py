"""TSV and CSV, with or without a header."""

import codecs
import csv
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, compress, islice
from typing import IO

from onmt_npmi.errors import UserError
from onmt_npmi.text.compression import plain_suffix, read_bytes
from onmt_npmi.text.corpora.sides import Format, Record, Row
from onmt_npmi.text.lines import read_lines

logger = logging.getLogger(__name__)

_Record = tuple[int, list[str], str]  # its first line, its cells, and its text as written

_HEADER_WITHIN = 20  # rows; a title or Excel's "sep=;" may come first
_ENOUGH_QUOTES = 1_000  # rows
_QUOTED_CELL = re.compile(r'(?<![^\t])"([^"]*(?:""[^"]*)*)"(?![^\t\n])')
_HEADING = re.compile(r"[a-z]{2}([-_]\w{2,4})*|[a-z]{3}[-_]\w{2,4}|source|target|src|tgt|trg", re.IGNORECASE)
_WORD = re.compile(r"[\w()-]{1,30}( \(.*\)| text| sentence)?", re.IGNORECASE)


@dataclass
class Delimited(Format):
    def __post_init__(self) -> None:
        is_csv = plain_suffix(self.path) == ".csv"
        self._quoted = is_csv or self._tabs_have_quoting()
        starts = {delimiter: self._start(delimiter) for delimiter in "\t;,"}
        for self._delimiter, start in starts.items():
            for number, (_, cells, _) in enumerate(start, start=1):
                if len(cells) > 1 and not self._numbers() and (places := self.sides.find(tuple(cells))):
                    if any(
                        all(row[place : place + 1] > [""] for place in places)
                        for _, row, _ in start[: number - 1]
                    ):
                        break  # that is no title but a pair, so this is one too
                    self._head, self._places, self._width = start[:number], places, len(cells)
                    return
        self._delimiter = max(starts, key=lambda each: _regularity(starts[each])) if is_csv else "\t"
        self._choose_by_position(starts[self._delimiter])

    def rows(self) -> Iterator[Row]:
        source, target = self._places
        return ((line, cells[source], cells[target]) for line, cells in self._cells(max(self._places) + 1))

    def records(self) -> Iterator[Record]:
        """A column without a heading goes by its number."""
        names = self._head[-1][1] if self._head else [str(place + 1) for place in range(self._width)]
        for name, count in Counter(name.strip().lower() for name in names).items():
            if name and count > 1:
                raise UserError(f"{self.path}:{self._head[-1][0]}: {count} columns have the heading '{name}'")
        return ((line, dict(zip(names, cells, strict=False))) for line, cells in self._cells(0))

    def _cells(self, needed: int) -> Iterator[tuple[int, list[str]]]:
        for line, cells, _ in self._body():
            if len(cells) < needed or any(map(str.strip, cells[self._width :])):
                raise UserError(
                    f"{self.path}:{line}: {len(cells)} cells, where the first row has {self._width}. "
                    f"A cell that holds {self._delimiter!r} or a line break needs quotes"
                )
            yield line, cells

    def write(self, file: IO[bytes], wanted: Iterable[bool]) -> None:
        with read_bytes(self.path) as original:
            if original.read(3) == codecs.BOM_UTF8:  # Excel needs it
                file.write(codecs.BOM_UTF8)
        file.writelines(text.encode() for _, _, text in chain(self._head, compress(self._body(), wanted)))

    def _numbers(self) -> list[int]:
        """The places that `--columns 2,3` names."""
        places = [int(name) - 1 for name in self.sides.wanted if name.isdecimal() and int(name)]
        return places if len(places) == 2 else []

    def _choose_by_position(self, start: list[_Record]) -> None:
        first = next((cells for _, cells, _ in start if len(cells) > 1), start[0][1] if start else [])
        self.sides.seen = dict.fromkeys(first)
        self._width, self._places, self._head = len(first), (0, 1), []
        if len(first) < 2:
            raise self.sides.refusal("expected two columns or more, between tabs or, in a .csv file, commas")
        if (numbers := self._numbers()) and max(numbers) < len(first):
            self._places = numbers[0], numbers[1]
            if all(_HEADING.fullmatch(first[place].strip()) for place in self._places):
                self._head = start[: [cells for _, cells, _ in start].index(first) + 1]
            return
        cells = [cell.strip() for cell in first]
        # Two single words may be headings, such as English and German, or a glossary's first entry.
        if self.sides.by_columns or any(cells[2:]) or all(map(_WORD.fullmatch, cells[:2])):
            raise self.sides.refusal(
                "cannot tell the sides by their headings (--columns 1,2 takes numbers too)"
            )

    def _body(self) -> Iterator[_Record]:
        header = self._head[-1][1] if self._head else None  # joined files repeat it
        records = islice(self._records(self._delimiter, self._quoted), len(self._head), None)
        try:
            yield from (record for record in records if record[1] != header)
        except csv.Error as error:
            raise UserError(str(error)) from None

    def _start(self, delimiter: str) -> list[_Record]:
        return list(
            islice(self._records(delimiter, self._quoted or delimiter != "\t", strict=False), _HEADER_WITHIN)
        )

    def _records(self, delimiter: str, quoted: bool, *, strict: bool = True) -> Iterator[_Record]:
        """Without blank rows."""
        number, taken = 1, []

        def lines() -> Iterator[str]:
            for line in read_lines(self.path, self.encoding, "keep"):
                taken.append(f"{line}\n")
                yield taken[-1]

        if quoted:
            rows: Iterator[list[str]] = csv.reader(
                lines(), delimiter=delimiter, strict=strict, skipinitialspace=delimiter != "\t"
            )
        else:
            rows = (line[:-1].split(delimiter) for line in lines())
        try:
            for cells in rows:
                if any(map(str.strip, cells)):
                    yield number, cells, "".join(taken)
                number += len(taken)
                taken.clear()
        except csv.Error as error:
            if strict:
                raise csv.Error(f"{self.path}:{number}: not valid CSV ({error})") from None

    def _tabs_have_quoting(self) -> bool:
        """In a plain TSV file a quotation mark is text. A spreadsheet's has them only around whole cells:
        around some in every row, or around just those that need them."""
        every_row, needed, count = True, True, 0
        with suppress(csv.Error):
            for _, _, text in self._records("\t", quoted=True):
                if '"' not in text:
                    every_row = False
                    continue
                needed &= all(re.search('[",;\t\n]', cell) for cell in _QUOTED_CELL.findall(text))
                if '"' in _QUOTED_CELL.sub("", text) or not (every_row or needed):
                    return False
                if (count := count + 1) == _ENOUGH_QUOTES:
                    break
            if quoting := count > 0 and (every_row or needed):
                logger.info(f"{self.path}: the quotation marks around cells are taken as a spreadsheet's")
            return quoting
        return False


def _regularity(start: list[_Record]) -> int:
    """How many rows have the commonest number of cells."""
    return max(Counter(len(cells) for _, cells, _ in start if len(cells) > 1).values(), default=0)
