"""Buckets for an objective that compares lines: 1 and 2 share a batch as neighbours, 3 and 4, and so on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from onmt_npmi.data.batch import BatchSize
from onmt_npmi.data.buckets import Buckets
from onmt_npmi.data.corpus import Corpus
from onmt_npmi.data.encoding import Encoder


def split_couples(batch_size: BatchSize, lengths: np.ndarray) -> list[np.ndarray]:
    """The couples in each batch. `lengths` is [couples, 2, 2]: of both lines' sources and targets."""
    return replace(batch_size, size=max(batch_size.size // 2, 1)).split(*lengths.max(1).T)


class CoupleBuckets(Buckets):
    """A corpus's `size` counts couples here. If a transform drops one line, its partner goes too."""

    def __init__(
        self,
        corpora: Sequence[Corpus],
        encoder: Encoder,
        batch_size: BatchSize,
        *,
        bucket_size: int,
        seed: int,
    ) -> None:
        coupled = [replace(corpus, size=corpus.size // 2) for corpus in corpora]
        super().__init__(coupled, encoder, batch_size, bucket_size=bucket_size, seed=seed)

    def _draw(self, corpus: Corpus, start: int, end: int) -> Iterator[int]:
        return (2 * int(couple) + half for couple in super()._draw(corpus, start, end) for half in (0, 1))

    def _batch(self, lines: np.ndarray, lengths: np.ndarray, chance: np.random.Generator) -> list[np.ndarray]:
        firsts = np.flatnonzero((lines[:-1] % 2 == 1) & (np.diff(lines) == 1))
        couples = chance.permutation(firsts)[:, None] + (0, 1)  # [couples, 2]
        return [couples[batch].ravel() for batch in split_couples(self.batch_size, lengths[couples])]
