"""Vocabulary files: one token a line, alone or followed by a count or by SentencePiece's score."""

import re
from pathlib import Path

from onmt_npmi.errors import UserError
from onmt_npmi.text.lines import read_lines

# Only a space or a tab separates: a no-break space is part of its token.
_ENTRY = re.compile(r"(?P<token>[^ \t]+)(?:[ \t]+(?P<number>[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?))?")
# OpenNMT-py's own vocabulary builder counts the empty token between two spaces, and tokens with tabs.
_COUNTED_WHITESPACE = re.compile(r"(?P<token>[^ ]*)\t(?P<number>\d+)")


def read_vocabulary(path: Path | str) -> dict[str, int | None]:
    """Token -> count, in the file's order. The counts are None unless every token has one."""
    numbers: dict[str, str] = {}
    for number, line in enumerate(read_lines(path, None), 1):
        if not line.strip(" \t"):
            continue
        entry = _COUNTED_WHITESPACE.fullmatch(line) or _ENTRY.fullmatch(line.strip(" \t"))
        if not entry:
            raise UserError(f"{path}:{number}: expected a token, or a token and its count, not {line[:60]!r}")
        numbers.setdefault(entry["token"], entry["number"] or "")
    if not numbers:
        raise UserError(f"{path}: the vocabulary is empty")
    has_counts = all(number.isdecimal() for number in numbers.values())
    return {token: int(number) if has_counts else None for token, number in numbers.items()}
