"""Tables as a spreadsheet saves them: with commas, semicolons or tabs, a title, blank rows, decimal commas."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from onmt_npmi.errors import UserError
from onmt_npmi.text.lines import LongLines, read_lines

WORKBOOKS = (".xlsx", ".xls", ".ods")

_DELIMITERS = "\t;,"
_HEADER_WITHIN = 20  # lines; a title or Excel's "sep=;" may come first
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


class NoHeader(UserError):
    """No line names all the required columns. `missing` is what the closest one lacks."""

    def __init__(self, message: str, missing: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.missing = missing


class Sheet:
    """A table whose header is the first line that names the `required` columns. Its rows are read once.

    Headings are compared in lower case. Without `strict`, a stray quotation mark in a cell is let pass.
    """

    def __init__(
        self,
        path: Path,
        required: Sequence[str],
        encoding: str = "utf-8",
        long_lines: LongLines = "refuse",
        *,
        strict: bool = True,
    ) -> None:
        if path.suffix.lower() in WORKBOOKS:
            raise UserError(f"{path}: save the sheet as CSV or tab-separated text first")
        self.path, self._required, self._strict = path, required, strict
        self._lines = (f"{line}\n" for line in read_lines(path, encoding, long_lines))
        self.header_line, self._delimiter, self.header = self._find_header()

    def rows(self, columns: Sequence[str], optional: Sequence[str] = ()) -> Iterator[tuple[int, list[str]]]:
        """Each row that holds anything: its line number, and its stripped cells under `columns`.

        A column that the sheet lacks gives "". A row may end before the `optional` ones, and no others.
        """
        header = self.header
        for name in columns:
            if header.count(name) > 1:
                raise UserError(f"{self.path}:{self.header_line}: there are two columns named '{name}'")
        places = [header.index(name) if name in header else len(header) for name in columns]
        width = 1 + max(header.index(name) for name in columns if name in header and name not in optional)
        reader = _reader(self._lines, self._delimiter, strict=self._strict)
        try:
            for raw in reader:
                line, cells = self.header_line + reader.line_num, [cell.strip() for cell in raw]
                if not any(cells) or (cells[0].lower() == header[0] and _headings(cells) == header):
                    continue  # joined files repeat the header
                if len(cells) < width or any(cells[len(header) :]):
                    advice = f"; a cell that holds {self._delimiter!r} needs quotes" * (len(cells) >= width)
                    raise UserError(
                        f"{self.path}:{line}: {len(cells)} cells under {len(header)} headings{advice}"
                    )
                yield line, [cells[place] if place < len(cells) else "" for place in places]
        except csv.Error as error:
            line = self.header_line + reader.line_num
            raise UserError(f"{self.path}:{line}: not valid CSV ({error})") from None

    def _find_header(self) -> tuple[int, str, list[str]]:
        missing = list(self._required)
        for number, line in enumerate(islice(self._lines, _HEADER_WITHIN), start=1):
            for delimiter in _DELIMITERS:
                try:
                    header = _headings(next(_reader([line], delimiter, strict=False)))
                except csv.Error:  # such as a line of another kind of file
                    continue
                missing = min(missing, [name for name in self._required if name not in header], key=len)
                if not missing:
                    return number, delimiter, header
        raise NoHeader(
            f"{self.path}: the header lacks {', '.join(missing)}. It needs the columns "
            f"{', '.join(self._required)}, between commas, semicolons or tabs",
            missing,
        )


def plain_number(cell: str) -> float | None:
    """A comma or a point is always the decimal mark. None for anything else, and for what is not finite."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(cell) and math.isfinite(value := float(cell.replace(",", "."))):
        return value
    return None


def _reader(lines: Iterable[str], delimiter: str, *, strict: bool) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _headings(cells: list[str]) -> list[str]:
    headings = [cell.strip().lower() for cell in cells]
    while headings and not headings[-1]:
        headings.pop()
    return headings
