"""Many pairs at once, in parts that are small enough to compare each word with each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from onmt_npmi.quality.text.hashing import mix
from onmt_npmi.quality.text.words import Side

TextPair = tuple[str, str]
Map = Callable[[Callable[..., Any], Iterable[Any]], Iterator[Any]]  # `map`, or a pool's

MAX_BYTES = 4096  # of a side, in UTF-8: the work grows with the product of the two lengths
NUMBER_BITS = 16
_PART_WORK = 600_000  # about a thousand sentences, whose arrays stay in the processor's cache
_BYTES_IN_TWO_WORDS = 32  # as a product: each has about 5.7


class Pairs(NamedTuple):
    source: Side
    target: Side

    @classmethod
    def read(cls, pairs: Sequence[TextPair]) -> "Pairs":
        return cls(Side([pair[0] for pair in pairs]), Side([pair[1] for pair in pairs]))

    def stem_digest(self) -> np.ndarray:
        """[B], equal for pairs that a lexicon cannot tell apart."""
        return mix(mix(self.source.stem_digest()) + self.target.stem_digest())

    def fingerprint(self) -> np.ndarray:
        """[B], equal for pairs that differ only in case, spacing and punctuation.

        Its last NUMBER_BITS stand for the numbers, or are 0. The others are equal for pairs of one template.
        """
        letters = mix(mix(self.source.letter_digest) + self.target.letter_digest)
        numbers = mix(self.source.number_digest()) + mix(self.target.number_digest())
        numbers -= 2 * mix(np.zeros(1))
        return letters << np.uint64(NUMBER_BITS) | numbers >> np.uint64(64 - NUMBER_BITS)

    def is_copy(self) -> np.ndarray:
        return self.source.letter_digest == self.target.letter_digest

    def lacks_words(self) -> np.ndarray:
        return np.minimum(self.source.counts, self.target.counts) == 0

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Each source word with each target word of its pair, as two indices."""
        widths = self.target.counts[self.source.owner]
        offsets = np.cumsum(widths) - widths - self.target.first[self.source.owner]
        return np.repeat(np.arange(len(widths)), widths), np.arange(widths.sum()) - np.repeat(offsets, widths)


def is_too_long(pair: TextPair) -> bool:
    return any(len(text) > MAX_BYTES // 4 and len(text.encode()) > MAX_BYTES for text in pair)


def work(pair: TextPair) -> int:
    """Roughly its cells and its characters. Bytes count words more evenly across scripts than characters do."""
    source, target = len(pair[0].encode()), len(pair[1].encode())
    return source * target // _BYTES_IN_TWO_WORDS + source + target


def split(pairs: Sequence[TextPair]) -> list[Sequence[TextPair]]:
    """Consecutive parts of about equal work."""
    numbers = np.cumsum([work(pair) for pair in pairs]) // _PART_WORK
    starts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
    return [pairs[start:end] for start, end in zip(starts, [*starts[1:], len(pairs)], strict=False)]


def shuffled(pairs: Sequence[TextPair]) -> list[TextPair]:
    """Each source with the target of another pair. It is of a like length, so that only meaning tells."""
    order = sorted(range(len(pairs)), key=lambda place: len(pairs[place][1]))
    partners = dict(zip(order, [*order[1:], *order[-2:-1]], strict=False))
    return [(source, pairs[partners.get(place, place)][1]) for place, (source, _) in enumerate(pairs)]
