"""The table of scores: a header, then one tab-separated row for each pair.

The last column ties each row to its pair's text, and its name carries the format's version. Unlike a
comment or a file beside the table, that survives a spreadsheet, and no reader of TSV trips over it.
"""

import csv
import json
import math
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from onmt_npmi.cleaning.results import OK, UNSCORED, PairScore
from onmt_npmi.errors import UserError
from onmt_npmi.text.lines import MAX_LINE_LENGTH, read_lines

FORMAT_VERSION = 1
CHECKSUM = f"checksum_v{FORMAT_VERSION}"
SPREADSHEETS = (".xlsx", ".xls", ".ods")

_COLUMNS = {
    "npmi": ".6f",
    "cbmi": ".6f",
    "quality": ".6g",  # the worst pairs differ only far behind the point
    "reason": "s",
    **dict.fromkeys(["tm_logprob", "target_lm_logprob", "source_lm_logprob"], ".4f"),
    **dict.fromkeys(["source_length", "target_length"], "d"),
}
_TOKENS = ("tokens", "token_npmi")
_RANGES = {"quality": (0, 1), "npmi": (-math.inf, 1)}
_HEADER_WITHIN = 20  # lines; a title or Excel's "sep=;" may come first
_LINE_NUMBER = re.compile(r"([1-9][0-9]{0,14})([.,]0{1,2})?")
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}  # JSON leaves these as they are


def checksum(source: str, target: str) -> str:
    """The letter keeps a spreadsheet from reading 1234e567 as a number."""
    text = f"{source[:MAX_LINE_LENGTH].strip()}\n{target[:MAX_LINE_LENGTH].strip()}"
    return f"x{zlib.crc32(unicodedata.normalize('NFC', text).encode()):08x}"


def format_header(*, tokens: bool) -> str:
    return "\t".join(["line", *_COLUMNS, *(_TOKENS if tokens else ()), CHECKSUM]) + "\n"


def format_row(line: int, source: str, target: str, score: PairScore, *, tokens: bool) -> str:
    cells = [str(line), *(format(getattr(score, name), style) for name, style in _COLUMNS.items())]
    if tokens:  # as JSON, a token can neither part two columns nor start a formula
        for items in (score.tokens, [round(value, 4) for value in score.token_npmi]):
            cells.append(json.dumps(items, ensure_ascii=False, separators=(",", ":")).translate(_LINE_BREAKS))
    return "\t".join([*cells, checksum(source, target)]) + "\n"


class Row(NamedTuple):
    """What `filter` and `report` need. A column that the table lacks gives an empty string."""

    line: int
    score: float  # of the chosen column; -inf for a pair that was not scored
    reason: str
    checksum: str
    tokens: str
    token_npmi: str

    @property
    def scored(self) -> bool:
        return self.reason not in UNSCORED


def read_rows(path: Path, column: str = "quality", encoding: str = "utf-8") -> Iterator[Row]:
    """The rows in the file's order, also after a spreadsheet has saved it."""
    lines = _lines(path, encoding)
    header_line, delimiter, header = _find_header(path, lines, column)
    places = [
        header.index(name) if name in header else None
        for name in ("line", column, "reason", CHECKSUM, *_TOKENS)
    ]
    width = max(place or 0 for place in places) + 1
    reader = _reader(lines, delimiter)
    try:
        for cells in reader:
            if not any(map(str.strip, cells)):
                continue
            if len(cells) < width or any(cells[len(header) :]):
                raise ValueError(f"{len(cells)} cells under {len(header)} headings")
            line, score, reason, *rest = ("" if place is None else cells[place].strip() for place in places)
            reason = reason.lower() or OK
            value = -math.inf if reason in UNSCORED else _score(score, column)
            yield Row(_line_number(line), value, reason, rest[0].lower(), *rest[1:])
    except (ValueError, csv.Error) as error:
        raise UserError(f"{path}:{header_line + reader.line_num}: {error}") from None


def _lines(path: Path, encoding: str) -> Iterator[str]:
    if path.suffix.lower() in SPREADSHEETS:
        raise UserError(f"{path}: save the sheet as CSV or tab-separated text first")
    try:
        yield from (f"{line}\n" for line in read_lines(path, encoding, "keep"))
    except UserError as error:
        raise UserError(
            str(error).replace("--encoding (in a config, `encoding`)", "--scores-encoding")
        ) from None


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t")


def _headings(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip().lower() for cell in next(_reader([line], delimiter))]
    except csv.Error:  # such as a line of another kind of file
        return []


def _find_header(path: Path, lines: Iterator[str], column: str) -> tuple[int, str, list[str]]:
    for number, line in enumerate(islice(lines, _HEADER_WITHIN), start=1):
        for delimiter in "\t;,":
            header = _headings(line, delimiter)
            if "line" not in header or len(header) == 1:
                continue
            if any(re.fullmatch(r"checksum_v\d+", name) and name != CHECKSUM for name in header):
                raise UserError(f"{path}: this format of scores needs a newer onmt-npmi")
            if column not in header:
                raise UserError(f"{path}:{number}: there is no column '{column}'")
            for name in ("line", column):
                if header.count(name) > 1:
                    raise UserError(f"{path}:{number}: there are two columns named '{name}'")
            while not header[-1]:
                header.pop()
            return number, delimiter, header
    raise UserError(
        f"{path}: not a table from `onmt-npmi score`: no header names the columns 'line' and '{column}', "
        "between tabs, commas or semicolons"
    )


def _line_number(cell: str) -> int:
    if match := _LINE_NUMBER.fullmatch(cell):
        return int(match[1])
    raise ValueError(f"the line '{cell[:40]}' is not a plain number from 1 up, such as 1234")


def _score(cell: str, column: str) -> float:
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"the {column} '{cell[:40]}' is not a plain number, such as 0.25 or 0,25")
    low, high = _RANGES.get(column, (-math.inf, math.inf))
    if not low <= value <= high:
        raise ValueError(f"a {column} cannot be {cell}; was a decimal point taken for a thousands separator?")
    return value
