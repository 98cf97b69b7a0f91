"""One side of many pairs, cut into words and numbers. Each is a row of flat arrays."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from onmt_npmi.quality.text.characters import CODE_BITS, STEM_LETTERS, Kind, describe
from onmt_npmi.quality.text.hashing import mix

SPELT_SOUNDS = 8  # a byte each
_THOUSANDS_SEPARATORS = [ord(character) for character in " ,.'’٬"]  # folded, so that any space is one


class Side:
    """C characters, N words and B texts. In a script without spaces, a word begins at every letter."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = [unicodedata.normalize("NFC", text.strip()) for text in texts]
        self.text = "\n".join([*self.texts, " " * SPELT_SOUNDS])  # so that no word's window runs off the end
        described = describe(np.frombuffer(self.text.encode("utf-32-le", "replace"), np.uint32))
        self.kind, self.is_capital, self.folded = (
            described[name].copy() for name in ("kind", "capital", "folded")
        )
        self.bounds = np.cumsum([0, *(len(text) + 1 for text in self.texts)])  # [B + 1] in characters

        spaced, ends = _runs(self.kind == Kind.LETTER)
        unspaced, run_ends = np.flatnonzero(self.kind == Kind.UNSPACED), _runs(self.kind == Kind.UNSPACED)[1]
        window_ends = unspaced + described["stem_length"][unspaced]
        window_ends = np.minimum(window_ends, run_ends[np.searchsorted(run_ends, unspaced, "right")])
        order = np.argsort(np.concatenate([spaced, unspaced]), kind="stable")
        self.start = np.concatenate([spaced, unspaced], dtype=np.int32)[order]  # [N] in characters
        self.end = np.concatenate([ends, window_ends], dtype=np.int32)[order]
        self.length = self.end - self.start

        self.first = np.searchsorted(self.start, self.bounds)  # [B + 1] each text's first word
        self.counts = np.diff(self.first)  # [B]
        self.owner = np.repeat(np.arange(len(self.texts)), self.counts)  # [N] each word's text
        self.place = np.arange(len(self.start)) - self.first[self.owner]  # [N] in its text
        self.stem = self._stems(np.minimum(self.length, described["stem_length"][self.start]))
        self.is_name = self.is_capital[self.start] & (self.place > 0)  # [N]
        self._sounds = described["sound"].copy()

    def __len__(self) -> int:
        return len(self.texts)

    def total(self, of_words: np.ndarray) -> np.ndarray:
        """[N] -> [B]"""
        return np.bincount(self.owner, of_words, len(self))

    def total_of_characters(self, values: np.ndarray) -> np.ndarray:
        """[C] -> [B]"""
        return np.add.reduceat(values, self.bounds, dtype=np.float64)[:-1]

    def quote(self, spans: np.ndarray) -> list[str]:
        """For each text, what stands in those of the `spans` [K, 2] that are its own, with spaces between."""
        spans = spans[np.argsort(spans[:, 0])]
        quoted = [self.text[start:end] for start, end in spans.tolist()]
        return [
            " ".join(quoted[start:end])
            for start, end in pairwise(np.searchsorted(spans[:, 0], self.bounds).tolist())
        ]

    def mean_in_words(self, of_characters: np.ndarray) -> np.ndarray:
        """[C] -> [N]"""
        before = np.concatenate([[0], np.cumsum(of_characters, dtype=np.float64)])
        return (before[self.end] - before[self.start]) / self.length

    @cached_property
    def repeats(self) -> tuple[np.ndarray, np.ndarray]:
        """For each word: the first with its stem in its text, and how many there are."""
        keys = self.stem + self.owner.astype(np.uint64)
        _, first, group, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        return first[group].astype(np.int32), counts[group].astype(np.int16)

    @cached_property
    def letter_digest(self) -> np.ndarray:
        """[B], equal for texts with the same letters in the same order."""
        letters = np.flatnonzero(self.kind >= Kind.LETTER)
        edges = np.searchsorted(letters, self.bounds)
        places = np.arange(len(letters)) - np.repeat(edges[:-1], np.diff(edges))
        return _sums(mix(places << CODE_BITS | self.folded[letters]), edges)

    def number_digest(self) -> np.ndarray:
        """[B], equal for texts with the same numbers in any order, and 0 for those with none."""
        start, _, values = self.numbers
        return _sums(mix(values), np.searchsorted(start, self.bounds))

    def stem_digest(self) -> np.ndarray:
        """[B], equal for texts with the same stems in the same order."""
        return _sums(mix(self.stem + self.place.astype(np.uint64)), self.first)

    @cached_property
    def spelling(self) -> np.ndarray:
        """[N] a word's first sounds from the highest byte down, so that its cognates share its first bits."""
        kept = (self._sounds > 0) & (self._sounds != np.roll(self._sounds, 1))
        before = np.concatenate([[0], np.cumsum(kept)])
        sounds = np.concatenate([self._sounds[kept], np.zeros(SPELT_SOUNDS, np.uint8)])
        windows = np.lib.stride_tricks.sliding_window_view(sounds, SPELT_SOUNDS)[before[self.start]]
        count = before[self.end] - before[self.start]
        packed = (windows * (np.arange(SPELT_SOUNDS) < count[:, None])).view(">u8")[:, 0].astype(np.uint64)
        return np.where((count > 0) & (self.kind[self.start] == Kind.LETTER), packed, self.stem)

    @cached_property
    def numbers(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each number's start, end and value. 3,800 and 3 800 are 3800, and 07 is 7, in any digits."""
        is_digit = self.kind == Kind.DIGIT
        start, end = _runs(is_digit)
        joined = (start - np.roll(end, 1) == 1) & (end - start == 3)
        joined &= np.isin(self.folded[start - 1], _THOUSANDS_SEPARATORS)
        edges = np.concatenate([[0], np.cumsum(end - start)])[np.append(~joined, True)]  # among the digits
        powers = np.repeat(edges[1:], np.diff(edges)) - np.arange(edges[-1]) - 1
        values = _sums(self.folded[is_digit] * np.uint64(10) ** powers.astype(np.uint64), edges)
        return start[~joined], end[~np.roll(joined, -1)], values

    def _stems(self, lengths: np.ndarray) -> np.ndarray:
        stems = np.zeros(len(lengths), np.uint64)
        for place in range(STEM_LETTERS):
            stems = stems * np.uint64(0x110003) + self.folded[self.start + place] * (place < lengths)
        return mix(stems)


def _runs(inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The starts and ends of the runs of True. The last item is False."""
    edges = np.flatnonzero(np.diff(inside, prepend=False))
    return edges[::2], edges[1::2]


def _sums(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Between each edge and the next, modulo 2 ** 64."""
    return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(values)])[edges])
