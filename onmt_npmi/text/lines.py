"""Lines of text, read the same way by every command.

Only a line feed ends a line: U+2028, a form feed or a stray carriage return inside a sentence must
not shift one side of a corpus against the other.
"""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Literal

from onmt_npmi.errors import UserError

MAX_LINE_LENGTH = 100_000  # characters
STANDARD_INPUT = "-"

# What `surrogateescape` makes of bytes outside the encoding, and the NULs of UTF-16 or binary files.
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")
_BARE_RETURNS = "lines end in a bare carriage return; save it with LF or CRLF"
_STRAY_NUL = "the line has a NUL character. Remove it, unless the file is UTF-16; then save it as UTF-8"
_NAME_THE_ENCODING = (
    "Name the file's encoding with --encoding (in a config, `encoding`), for example cp1252 or utf-16"
)

LongLines = Literal["refuse", "cut", "keep"]


class LongLine(str):
    """The start of a line that was longer than `MAX_LINE_LENGTH`."""


def read_lines(
    path: Path | str, encoding: str | None = "utf-8", long_lines: LongLines = "refuse"
) -> Iterator[str]:
    """Stream the lines of a plain or `.gz` file, or of standard input, without line ends or a BOM.

    Blank lines stay. A line past the limit is refused, cut to a `LongLine`, or kept whole.
    An `encoding` of None is UTF-8, for files whose encoding the user has no option to name.
    """
    limit = -1 if long_lines == "keep" else MAX_LINE_LENGTH + len("\ufeff\r\n")
    number = 0
    try:
        with _open_text(path, encoding or "utf-8") as file:
            while raw := file.readline(limit):
                number += 1
                line = raw.rstrip("\r\n").removeprefix("\ufeff")
                if found := _NOT_TEXT.search(line):
                    if found[0] == "\0" and number > 1:
                        raise UserError(f"{path}:{number}: {_STRAY_NUL}")
                    raise UnicodeError
                if number == 1 and "\r" in line and not raw.endswith("\n"):
                    raise UserError(f"{path}:1: {_BARE_RETURNS}")
                if len(line) > MAX_LINE_LENGTH and long_lines != "keep":
                    if long_lines == "refuse":
                        raise UserError(
                            f"{path}:{number}: the line is over {MAX_LINE_LENGTH:,} characters long"
                        )
                    while raw and not raw.endswith("\n"):
                        raw = file.readline(limit)
                    line = LongLine(line[:MAX_LINE_LENGTH])
                yield line
        if number == 1 and "\r" in line:  # the same, with one line feed at the very end
            raise UserError(f"{path}:1: {_BARE_RETURNS}")
    except UnicodeError:
        remedy = _NAME_THE_ENCODING if encoding else "Save it as UTF-8"
        raise UserError(
            f"{path}:{max(number, 1)}: this is not {encoding or 'utf-8'} text. {remedy}"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path}:{number + 1}: damaged gzip file ({error})") from None


def count_lines(path: Path | str, encoding: str = "utf-8", long_lines: LongLines = "refuse") -> int:
    """Count the lines, which also checks every one of them."""
    return sum(1 for _ in read_lines(path, encoding, long_lines))


def count_parallel(
    paths: Sequence[Path | str], encoding: str = "utf-8", long_lines: LongLines = "refuse"
) -> int:
    """The line count that `paths` share. Call it before any work, so that a bad file costs nothing."""
    return require_equal_counts([(path, count_lines(path, encoding, long_lines)) for path in paths])


def require_equal_counts(counts: Sequence[tuple[Path | str, int]]) -> int:
    first_path, first_count = counts[0]
    for path, count in counts[1:]:
        if count != first_count:
            raise UserError(
                f"the files must pair line by line, but {first_path} has {first_count:,} lines "
                f"and {path} has {count:,}"
            )
    return first_count


def read_parallel(
    paths: Sequence[Path | str], encoding: str = "utf-8", long_lines: LongLines = "refuse"
) -> Iterator[tuple[str, ...]]:
    """Stream line i of every file together. `count_parallel` comes first."""
    return zip(*(read_lines(path, encoding, long_lines) for path in paths), strict=True)


def _open_text(path: Path | str, encoding: str) -> IO[str]:
    try:
        "".encode(encoding)
    except LookupError:
        raise UserError(f"unknown encoding '{encoding}'; examples are utf-8, cp1252 and utf-16") from None
    stream: IO[bytes] | gzip.GzipFile
    if str(path) == STANDARD_INPUT:
        stream = sys.stdin.buffer
    else:
        stream = gzip.GzipFile(path) if str(path).endswith(".gz") else Path(path).open("rb")  # noqa: SIM115
    return io.TextIOWrapper(stream, encoding=encoding, errors="surrogateescape", newline="\n")
