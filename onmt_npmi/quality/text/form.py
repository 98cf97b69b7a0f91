"""What the form of a pair shows without its words: numbers, punctuation and broken encodings."""

import re

import numpy as np
from ftfy.badness import is_bad

from onmt_npmi.quality.text.characters import Kind
from onmt_npmi.quality.text.hashing import mix
from onmt_npmi.quality.text.pairs import Pairs
from onmt_npmi.quality.text.words import Side

# Small numbers may be spelt out, or stand for a month, so each has a class of its own. Others go by their digits.
_SMALL, _MOST_DIGITS = 32, 6
NUMBER_CLASSES = _SMALL + _MOST_DIGITS + 1

# A first byte of UTF-8 that was read as a letter, before a sign or letter that a second byte can become.
_MAY_BE_MOJIBAKE = re.compile("[\xc2-\xf4][\x80-\xbfŒœŠšŸŽžƒˆ˜\u2013-\u203a€™]")
# A lost character, or such a first byte inside a word, whose second has since been cleaned away.
_BROKEN = re.compile("[\ufffdÂÃÄÅ](?:(?<=\ufffd)|(?<=[a-z].))")
_COMMAS = [ord(character) for character in ",、،"]


class Numbers:
    """The M numbers of one side."""

    def __init__(self, side: Side) -> None:
        self.start, self.end, values = side.numbers
        self.owner = np.searchsorted(side.bounds, self.start, "right") - 1
        self.keys = mix(values) + self.owner.astype(np.uint64)
        digits = (self.end - self.start).clip(max=_MOST_DIGITS)
        self.classes = np.where(values < _SMALL, values.astype(int), _SMALL + digits)


def compare_numbers(pairs: Pairs) -> list[tuple[Numbers, np.ndarray]]:
    """Each side's numbers, and whether each is on the other side too."""
    source, target = map(Numbers, pairs)
    return [(source, np.isin(source.keys, target.keys)), (target, np.isin(target.keys, source.keys))]


def begins_small(side: Side) -> np.ndarray:
    """[B]"""
    first = side.bounds[:-1]
    return (side.kind[first] == Kind.LETTER) & ~side.is_capital[first]


def ends_in_sign(side: Side) -> np.ndarray:
    """[B]"""
    return side.kind[side.bounds[1:] - 2] == Kind.SIGN


def commas(side: Side) -> np.ndarray:
    """[B] for each word. Two words are granted to each text, so that one comma makes no list."""
    return side.total_of_characters(np.isin(side.folded, _COMMAS, kind="sort")) / (side.counts + 2)


def is_broken(side: Side) -> np.ndarray:
    """[B] whether a text has lost characters, or was read in the wrong encoding."""
    broken = np.zeros(len(side), bool)
    broken[_rows_with(_BROKEN, side)] = True
    for row in _rows_with(_MAY_BE_MOJIBAKE, side):
        broken[row] |= is_bad(side.texts[row])
    return broken


def _rows_with(pattern: re.Pattern[str], side: Side) -> np.ndarray:
    places = [found.start() for found in pattern.finditer(side.text)]
    return np.unique(np.searchsorted(side.bounds, places, "right") - 1)
