"""The language of a text: by the letter sequences of the corpus itself, and by CLD2."""

from collections.abc import Iterable, Sequence

import numpy as np
import pycld2

from onmt_npmi.quality.text.characters import CODE_BITS, Kind
from onmt_npmi.quality.text.words import Side

UNKNOWN = "un"  # CLD2's code
_SLOT_BITS = 18  # a language has some 20,000 trigrams
_UNSEEN_USES = 0.5
_UNFAMILIAR_NATS = 11.0  # a trigram as rare as one in 60,000 is as good as unseen
_FIRST_SYLLABIC = 0x2E80  # from here on, in CJK and Hangul, a character says as much as a trigram


def trigrams(side: Side) -> np.ndarray:
    """[C] the slot of each character with its two neighbours. All that is not a letter counts as a space."""
    letters = np.where(side.kind >= Kind.LETTER, side.folded, 0).astype(np.uint64)
    neighbours = (np.roll(letters, 1) << np.uint64(CODE_BITS) | np.roll(letters, -1)) * (
        letters < _FIRST_SYLLABIC
    )
    keys = (neighbours << np.uint64(CODE_BITS) | letters) * np.uint64(0x9E3779B97F4A7C15)
    return (keys >> np.uint64(64 - _SLOT_BITS)).view(np.int64)


class Letters:
    """The trigrams of one side of a corpus."""

    def __init__(self, sides: Iterable[Side]) -> None:
        uses = np.zeros(2**_SLOT_BITS)
        for side in sides:
            np.add.at(uses, trigrams(side)[side.kind >= Kind.LETTER], 1.0)
        # One use is taken off, which may be that of the very text that is judged.
        self.surprisal = -np.log(((uses - 1).clip(0) + _UNSEEN_USES) / (uses.sum() + 1)).astype(np.float32)
        self.entropy = float(uses @ self.surprisal / (uses.sum() + 1))
        self.familiarity = (_UNFAMILIAR_NATS - self.surprisal).clip(0) * (uses > 1)


def familiarities(languages: Sequence[Letters], side: Side) -> np.ndarray:
    """[languages, B] in nats. Unlike a likelihood, it does not favour a small corpus for what neither has seen."""
    slots, is_letter = trigrams(side), side.kind >= Kind.LETTER
    return np.array([side.total_of_characters(each.familiarity[slots] * is_letter) for each in languages])


def identify(text: str) -> str:
    """The code of the likeliest of CLD2's languages, without a script or region."""
    try:
        return pycld2.detect(text, isPlainText=True, bestEffort=True)[2][0][1].partition("-")[0]
    except (pycld2.error, UnicodeError):  # it refuses control characters
        return UNKNOWN
