"""Which words translate each other, learned from pairs, and their NPMI with each pair left out.

Words that often meet are candidates. A few rounds of IBM model 1, in both directions at once, share each
word's occurrences among its candidates. NPMI comes from those expected counts. A pair that was learned from
takes its own counts out again: otherwise every rare word would explain its own partner.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from onmt_npmi.quality.text.hashing import Index, mix
from onmt_npmi.quality.text.pairs import Map, Pairs
from onmt_npmi.quality.text.words import Side

_ROUNDS = 4
_LEAST_MEETING_NPMI = 0.1  # of a candidate, by the pairs in which its words meet; it drops most cells
_DIAGONAL = 3.0  # a mild preference for partners at the same relative place, which any word order overcomes
_NO_PARTNER = 0.002  # the weight of having none, beside the candidates' translation probabilities
_LEAST_COUNT = 0.02  # what is left under this, once a pair is taken out, is rounding or chance
_SLICES = 16  # of the source vocabulary: the table of all meetings is never whole in memory


class Vocabulary:
    def __init__(self, stems: Iterable[np.ndarray]) -> None:
        self.stems, uses = np.unique(np.concatenate(list(stems)), return_counts=True)
        self.uses = np.append(uses, 0).astype(np.float32)  # an unknown word's id is -1
        self.find = Index(self.stems).find


class _Candidates(NamedTuple):
    """The cells of some pairs that the lexicon has an entry for."""

    source: np.ndarray  # a word's index in its side
    target: np.ndarray
    entry: np.ndarray
    prior: np.ndarray
    source_uses: np.ndarray  # [N] of each word of the side
    target_uses: np.ndarray


class Lexicon:
    def __init__(self, parts: Sequence[Pairs], each: Map = map) -> None:
        """Of pairs with the same stem digest, only one is ever left out."""
        self._learned = Index(np.unique(np.concatenate([part.stem_digest() for part in parts])))
        self.vocabularies = [Vocabulary(side.stem for side in sides) for sides in zip(*parts, strict=True)]
        self._words = max(sum(vocabulary.uses.sum() for vocabulary in self.vocabularies) / 2, 2)
        keys, self._counts = self._meetings(parts)
        self._entries = Index(keys)
        candidates = list(each(lambda part: self._candidates(part, *part.cells()), parts))
        for _ in range(_ROUNDS):
            self._earlier, self._counts = self._counts, np.zeros_like(self._counts)
            for found, shares in zip(candidates, each(self._shares, candidates), strict=True):
                np.add.at(self._counts, found.entry, shares)

    def has_learned(self, pairs: Pairs) -> np.ndarray:
        """[B]"""
        return self._learned.find(pairs.stem_digest()) >= 0

    def best_npmi(
        self, pairs: Pairs, cells: tuple[np.ndarray, np.ndarray], learned: np.ndarray
    ) -> list[np.ndarray]:
        """For each word of each side, its highest NPMI with a word of the other, or 0."""
        found = self._candidates(pairs, *cells)
        counts, uses = self._counts[found.entry], [found.source_uses, found.target_uses]
        if learned.any():
            (source, source_repeats), (target, target_repeats) = (side.repeats for side in pairs)
            owner = pairs.source.owner[found.source]
            # A word that stands twice in a text has one count, so its cells are summed at its first place.
            widths = pairs.target.counts[pairs.source.owner]
            cell = (np.cumsum(widths) - widths)[source[found.source]] + pairs.target.place[
                target[found.target]
            ]
            counts = counts - np.bincount(cell, self._shares(found))[cell] * learned[owner]
            uses[0] = uses[0] - source_repeats * learned[pairs.source.owner]
            uses[1] = uses[1] - target_repeats * learned[pairs.target.owner]
        kept = np.flatnonzero(counts > _LEAST_COUNT)
        counts, ends = counts[kept], (found.source[kept], found.target[kept])
        chance = (uses[0][ends[0]] + 1) * (uses[1][ends[1]] + 1) / self._words
        npmi = (np.log(counts / chance) / np.log((self._words + 1) / counts)).astype(np.float32)
        best = [np.zeros(len(side.stem), np.float32) for side in pairs]
        for values, words in zip(best, ends, strict=True):
            np.maximum.at(values, words, npmi)
        return best

    def _meetings(self, parts: Sequence[Pairs]) -> tuple[np.ndarray, np.ndarray]:
        """The keys of the stems that meet in two pairs or more and beyond chance, and a first count for each."""
        source, target = (
            sparse.vstack([_presence(side, vocabulary) for side in sides], format="csr")
            for sides, vocabulary in zip(zip(*parts, strict=True), self.vocabularies, strict=True)
        )
        size, source = source.shape[0] + 1, source.T.tocsr()
        in_source, in_target = np.asarray(source.sum(1)).ravel(), np.asarray(target.sum(0)).ravel()
        keys, counts = [], []
        for start in range(_SLICES):
            rows = np.arange(start, source.shape[0], _SLICES)
            rows = rows[in_source[rows] > 1]
            met = (source[rows] @ target).tocoo()
            twice = met.data > 1
            row, column, both = rows[met.row[twice]], met.col[twice], met.data[twice]
            npmi = np.log(both * size / (in_source[row] * in_target[column])) / np.log(size / both)
            kept = npmi > _LEAST_MEETING_NPMI
            keys.append(self.vocabularies[0].stems[row[kept]] ^ mix(self.vocabularies[1].stems[column[kept]]))
            counts.append((both * npmi**2)[kept].astype(np.float32))
        return np.concatenate(keys), np.concatenate(counts)

    def _candidates(self, pairs: Pairs, source: np.ndarray, target: np.ndarray) -> _Candidates:
        known, entry = self._entries.find_known(pairs.source.stem[source] ^ mix(pairs.target.stem)[target])
        source, target = source[known].astype(np.int32), target[known].astype(np.int32)
        across = [((side.place + 0.5) / side.counts[side.owner]).astype(np.float32) for side in pairs]
        prior = np.exp(-_DIAGONAL * np.abs(across[0][source] - across[1][target]))
        uses = [v.uses[v.find(side.stem)] for v, side in zip(self.vocabularies, pairs, strict=True)]
        return _Candidates(source, target, entry, prior, *uses)

    def _shares(self, found: _Candidates) -> np.ndarray:
        """How far each cell's words are partners, by the counts of the round before."""
        weights = self._earlier[found.entry] * found.prior
        shares = np.ones_like(weights)
        for explained, odds in (
            (found.target, weights / found.source_uses[found.source]),
            (found.source, weights / found.target_uses[found.target]),
        ):
            shares *= odds / (np.bincount(explained, odds) + _NO_PARTNER).astype(np.float32)[explained]
        return shares


def _presence(side: Side, vocabulary: Vocabulary) -> sparse.csr_matrix:
    """[B, V], 1 where a text has a stem."""
    ones = np.ones(len(side.stem), np.float32)
    matrix = sparse.csr_matrix(
        (ones, (side.owner, vocabulary.find(side.stem))), (len(side), len(vocabulary.stems))
    )
    return matrix.sign()
