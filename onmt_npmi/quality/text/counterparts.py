"""Whether each word has a counterpart on the other side, and how surprising it is if not.

A counterpart has a high NPMI with the word, or is spelt like it. Articles often have none, and words that
the corpus has never seen cannot be blamed. So a miss costs what it is rare for that very word.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onmt_npmi.quality.text.lexicon import Lexicon
from onmt_npmi.quality.text.pairs import Pairs
from onmt_npmi.quality.text.words import SPELT_SOUNDS, Side

_CHANCE_NPMI, _SURE_NPMI = 0.25, 0.6  # the best of a sentence's unrelated words often reaches the first
# How sure a counterpart is, by the number of first sounds that the two words share. Equal words share all.
_BY_SHARED_SOUNDS = {3: 0.3, 4: 0.75, 5: 0.9, 6: 1.0}
_FREQUENCY_CLASSES = 8  # by powers of two
_CLASS_USES = 2  # a word's own record outweighs its class's after this many uses
_LEAST_USUAL, _MOST_USUAL = 0.02, 0.97  # no word always has a counterpart


class Matches(NamedTuple):
    """Of the N words of one side."""

    npmi: np.ndarray  # with the best partner
    found: np.ndarray  # from 0 to 1: how surely it has a counterpart
    verbatim: np.ndarray  # it stands on the other side too
    ids: np.ndarray
    own_uses: np.ndarray  # that its own pair gave to the lexicon
    other_uses: np.ndarray


def match(pairs: Pairs, lexicon: Lexicon) -> list[Matches]:
    cells, learned = pairs.cells(), lexicon.has_learned(pairs)
    difference = pairs.source.spelling[cells[0]] ^ pairs.target.spelling[cells[1]]
    alike = np.flatnonzero(difference < _sharing(min(_BY_SHARED_SOUNDS)))
    matches = []
    for side, words, npmi, vocabulary in zip(
        pairs, cells, lexicon.best_npmi(pairs, cells, learned), lexicon.vocabularies, strict=True
    ):
        least = np.full(len(npmi), _sharing(1))
        np.minimum.at(least, words[alike], difference[alike])
        found = np.clip((npmi - _CHANCE_NPMI) / (_SURE_NPMI - _CHANCE_NPMI), 0, 1)
        for sounds, sureness in _BY_SHARED_SOUNDS.items():
            found = np.maximum(found, np.float32(sureness) * (least < _sharing(sounds)))
        ids, own_uses = vocabulary.find(side.stem), side.repeats[1] * learned[side.owner]
        matches.append(Matches(npmi, found, least == 0, ids, own_uses, vocabulary.uses[ids] - own_uses))
    return matches


def coverage(pairs: Pairs, matches: Sequence[Matches]) -> np.ndarray:
    """[B] the share of words with a counterpart. Short pairs get less, since theirs may be by chance."""
    found = sum(side.total(words.found) for side, words in zip(pairs, matches, strict=True))
    return found / (pairs.source.counts + pairs.target.counts + 2)


class Habits:
    """How often each word of one side has a counterpart, in the pairs that are aligned."""

    def __init__(self, vocabulary_size: int) -> None:
        self._by_word = np.zeros((2, vocabulary_size + 1))  # counterparts, and uses
        self._by_class = np.zeros((2, 2 * _FREQUENCY_CLASSES))

    def add(self, side: Side, words: Matches, aligned: np.ndarray) -> None:
        """`aligned` [B] is each pair's chance of being so."""
        weights = aligned[side.owner]
        for table, keys in ((self._by_word, words.ids), (self._by_class, _classes(side, words))):
            np.add.at(table[0], keys, weights * words.found)
            np.add.at(table[1], keys, weights)

    def usual(self, side: Side, words: Matches, aligned: np.ndarray) -> np.ndarray:
        """[N], without the word's own pair."""
        own = words.own_uses * aligned[side.owner]
        found, uses = self._by_word[0][words.ids] - own * words.found, self._by_word[1][words.ids] - own
        of_class = (self._by_class[0] / (self._by_class[1] + 1))[_classes(side, words)]
        usual = (found.clip(0) + _CLASS_USES * of_class) / (uses.clip(0) + _CLASS_USES)
        return usual.clip(_LEAST_USUAL, _MOST_USUAL)


def _classes(side: Side, words: Matches) -> np.ndarray:
    """Names go by their own record: in one corpus they are spelt alike, in another in two scripts."""
    return 2 * np.log2(words.other_uses + 1).astype(int).clip(max=_FREQUENCY_CLASSES - 1) + side.is_name


def _sharing(sounds: int) -> np.uint64:
    """Two spellings share so many sounds if their difference is under this."""
    return np.uint64(1 << 8 * (SPELT_SOUNDS - sounds))
