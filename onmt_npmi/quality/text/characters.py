"""What each character of Unicode is, as a table that an array of code points can index."""

import sys
import threading
import unicodedata
from enum import IntEnum

import numpy as np
import regex
from anyascii import anyascii

from onmt_npmi.text.scripts import UNSPACED

CODE_BITS = sys.maxunicode.bit_length()
STEM_LETTERS = 5  # of an alphabet: most endings go, and most words still differ
# Other scripts say as much in fewer characters.
_STEM_LENGTHS = {
    regex.compile(r"\p{Han}"): 1,
    regex.compile(r"[\p{Hangul}\p{Hiragana}\p{Katakana}ー]"): 2,
    regex.compile(r"[\p{Ethiopic}\p{Canadian_Aboriginal}\p{Cherokee}]"): 3,
    regex.compile(r"[\p{Line_Break=Complex_Context}\p{Tibetan}]"): 4,
}
_UNSPACED = regex.compile(UNSPACED)
_INVISIBLE = "\u00ad\u200c\u200d"  # a soft hyphen and the joiners stand inside words
_SOUNDS = str.maketrans("cqwyjz", "kkviis", "h")  # languages spell one name with either


class Kind(IntEnum):
    SPACE = 0
    SIGN = 1
    DIGIT = 2
    LETTER = 3  # or a mark on one
    UNSPACED = 4  # a letter of a script that puts no spaces between words


_FIELDS = [
    ("kind", np.uint8),
    ("capital", bool),
    ("stem_length", np.uint8),  # 0 until the row is filled
    ("sound", np.uint8),  # the nearest Latin letter, or 0
    ("folded", np.uint32),  # the code point without case or width; of a digit, its value
]
_table = np.zeros(sys.maxunicode + 1, _FIELDS)
_filling = threading.Lock()


def describe(codes: np.ndarray) -> np.ndarray:
    """A row of `_FIELDS` for each code point. The table is filled as characters turn up."""
    with _filling:
        for code in np.unique(codes[_table["stem_length"][codes] == 0]).tolist():
            _table[code] = _describe(chr(code))
    return _table.take(codes)


def _describe(character: str) -> tuple[Kind, bool, int, int, int]:
    stem_length = next((n for script, n in _STEM_LENGTHS.items() if script.match(character)), STEM_LETTERS)
    if character.isdecimal():
        return Kind.DIGIT, False, stem_length, 0, int(character)
    folded = unicodedata.normalize("NFKC", character).casefold()[0]
    if unicodedata.category(character)[0] not in "LM" and character not in _INVISIBLE:
        return Kind.SPACE if character.isspace() else Kind.SIGN, False, stem_length, 0, ord(folded)
    sound = anyascii(character).lower().translate(_SOUNDS)[:1]
    kind = Kind.UNSPACED if _UNSPACED.match(character) else Kind.LETTER
    return kind, character.isupper(), stem_length, ord(sound) if sound.isalpha() else 0, ord(folded)
