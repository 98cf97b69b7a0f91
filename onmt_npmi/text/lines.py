"""Lines of text, read the same way by every command.

Only a line feed ends a line: U+2028, a form feed or a stray carriage return inside a sentence must
not shift one side of a corpus against the other.
"""

import codecs
import io
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Literal

from onmt_npmi.errors import UserError
from onmt_npmi.text.compression import read_bytes

MAX_LINE_LENGTH = 100_000  # characters
STANDARD_INPUT = "-"

# What `surrogateescape` makes of bytes outside the encoding, and the NULs of UTF-16 or binary files.
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")
_BARE_RETURNS = "lines end in a bare carriage return; save it with LF or CRLF"
_STRAY_NUL = "the line has a NUL character. Remove it, unless the file is UTF-16; then save it as UTF-8"
_NAMED_ENCODING = re.compile(r"([^=]+)=([^,=]+)(?:,|$)")
_ENOUGH_UTF8 = 100  # lines; a few of another encoding can be valid UTF-8 by chance

LongLines = Literal["refuse", "cut", "keep"]


class LongLine(str):
    """The start of a line that was longer than `MAX_LINE_LENGTH`."""


def read_lines(
    path: Path | str, encoding: str | None = "utf-8", long_lines: LongLines = "refuse"
) -> Iterator[str]:
    """Stream the lines of a plain or compressed file, or of standard input, without line ends or a BOM.

    Blank lines stay. A line past the limit is refused, cut to a `LongLine`, or kept whole.
    `encoding` is one for all files, or `FILE=NAME,FILE=NAME` with UTF-8 for the others.
    None is UTF-8, for files whose encoding the user has no option to name.
    """
    name = _encoding_of(path, encoding or "utf-8")
    lines = _decoded(path, name, long_lines, _advice(path, encoding) if encoding else "Save it as UTF-8")
    for_all_files = name == encoding and codecs.lookup(name).name not in ("utf-8", "utf-8-sig")
    return _unless_utf8(lines, path, name) if for_all_files else lines


def _decoded(path: Path | str, encoding: str, long_lines: LongLines, remedy: str) -> Iterator[str]:
    limit = -1 if long_lines == "keep" else MAX_LINE_LENGTH + len("\ufeff\r\n")
    number = 0
    try:
        with (
            nullcontext(sys.stdin.buffer) if str(path) == STANDARD_INPUT else read_bytes(path) as stream,
            io.TextIOWrapper(stream, encoding=encoding, errors="surrogateescape", newline="\n") as file,
        ):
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
        raise UserError(f"{path}:{max(number, 1)}: this is not {encoding} text. {remedy}") from None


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


def _encoding_of(path: Path | str, encoding: str) -> str:
    """FILE is a file's path, or the end of it."""
    if "=" in encoding:
        parts = Path(path).absolute().parts
        named = {Path(file.strip()).parts: name.strip() for file, name in _NAMED_ENCODING.findall(encoding)}
        encoding = named.get(
            max((end for end in named if parts[-len(end) :] == end), key=len, default=()), "utf-8"
        )
    try:
        "".encode(encoding)
    except LookupError:
        raise UserError(f"unknown encoding '{encoding}'; examples are utf-8, cp1252 and utf-16") from None
    return encoding


def _advice(path: Path | str, encoding: str) -> str:
    name = Path(path).name if "=" in str(path) else str(path)
    others = (f"{file}={other}," for file, other in _NAMED_ENCODING.findall(encoding) if file != name)
    return (
        "Name the file's encoding with --encoding (in a config, `encoding`), "
        f"for example {''.join(others)}{name}=cp1252 or {name}=utf-16"
    )


def _unless_utf8(lines: Iterator[str], path: Path | str, encoding: str) -> Iterator[str]:
    """An encoding that was named for all files would garble a UTF-8 one among them, and raise nothing."""
    suspects: list[int] = []
    for number, line in enumerate(lines, start=1):
        yield line
        if not line.isascii() and not (raw := line.encode(encoding, "replace")).isascii():
            if raw.decode(errors="ignore").encode() != raw:  # so it is not UTF-8
                yield from lines
                return
            suspects.append(number)
            if len(suspects) == _ENOUGH_UTF8:
                break
    if suspects:
        raise UserError(
            f"{path}:{suspects[0]}: this is UTF-8 text, which {encoding} would garble. Name an encoding only "
            f"for the files that have it, as in --encoding FILE={encoding} (in a config, `encoding`)"
        )
