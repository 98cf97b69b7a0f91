"""The pairs of languages in a corpus. CLD2 names them in a sample, and their letters then sort every pair."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from onmt_npmi.quality.text.characters import Kind
from onmt_npmi.quality.text.language import Letters, familiarities, identify
from onmt_npmi.quality.text.pairs import Pairs, TextPair

_IDENTIFIED = 50_000  # pairs of the sample
# Under either of these, pairs in other languages are strays of the crawl.
_LEAST_PAIRS, _LEAST_SHARE = 100, 1 / 300
_LEAST_REVERSED_SHARE = 1 / 3  # of a larger group; fewer are pairs of that group with their sides swapped
_LEAST_LENGTH_CORRELATION = 0.5  # translations have about 0.9, and unrelated texts 0
_SEEDS = 3000  # pairs whose letters stand for a group
# CLD2 gives several names to a language that it does not know. So on one side, a new group must be less
# familiar to each larger group than that group's own text is, by this much for each letter.
_NEW_LANGUAGE_NATS = 0.8


class Groups:
    def __init__(self, sample: Sequence[TextPair]) -> None:
        """`sample` is in random order, and not empty."""
        named: dict[tuple[str, str], list[TextPair]] = defaultdict(list)
        for source, target in sample[:_IDENTIFIED]:
            named[identify(source), identify(target)].append((source, target))
        least = max(_LEAST_PAIRS, _LEAST_SHARE * min(len(sample), _IDENTIFIED))

        self.languages: list[tuple[str, str]] = []  # the largest first
        self._letters: list[list[Letters]] = []
        self._own_familiarities: list[np.ndarray] = []
        for (source, target), members in sorted(named.items(), key=lambda item: -len(item[1])):
            swapped = len(members) < _LEAST_REVERSED_SHARE * len(named.get((target, source), ()))
            if self.languages and (len(members) < least or source == target or swapped):
                continue
            seeds = Pairs.read(members[:_SEEDS])
            if not self.languages or (_lengths_agree(seeds) and self._is_new(seeds)):
                self.languages.append((source, target))
                self._letters.append([Letters([side]) for side in seeds])
                self._own_familiarities.append(_familiarity(self._letters[-1], seeds))

    @property
    def names(self) -> list[str]:
        return ["-".join(languages) for languages in self.languages]

    def assign(self, pairs: Pairs) -> np.ndarray:
        """[B] each pair's group."""
        sides = [
            familiarities(own, side)
            for own, side in zip(zip(*self._letters, strict=True), pairs, strict=True)
        ]
        return (sides[0] + sides[1]).argmax(0)

    def _is_new(self, seeds: Pairs) -> bool:
        return all(
            (own - _familiarity(letters, seeds)).max() > _NEW_LANGUAGE_NATS
            for letters, own in zip(self._letters, self._own_familiarities, strict=True)
        )


def _familiarity(letters: Sequence[Letters], pairs: Pairs) -> np.ndarray:
    """[2] of each side, for each letter."""
    totals = [familiarities([own], side).sum() for own, side in zip(letters, pairs, strict=True)]
    return np.array(totals) / [(side.kind >= Kind.LETTER).sum() for side in pairs]


def _lengths_agree(pairs: Pairs) -> bool:
    source, target = (
        lengths - lengths.mean() for lengths in (np.log(np.diff(side.bounds)) for side in pairs)
    )
    return source @ target > _LEAST_LENGTH_CORRELATION * np.linalg.norm(source) * np.linalg.norm(target)
