"""A seeded sample of a corpus, which bounds the time and memory that learning from it takes."""

import heapq
from itertools import compress

import numpy as np

from onmt_npmi.cleaning.corpus import Corpus
from onmt_npmi.progress import track
from onmt_npmi.quality.text.pairs import TextPair, is_too_long, work

SAMPLE_PAIRS = 200_000
_SAMPLE_WORK = 70_000_000  # about 100,000 pairs of news


def draw_sample(corpus: Corpus, size: int = SAMPLE_PAIRS) -> list[TextPair]:
    """In random order, without blank and over-long pairs. It has fewer pairs if they are long."""
    lines = np.random.RandomState(1).permutation(corpus.size)[:size].copy()  # the same in any NumPy
    drawn = np.zeros(corpus.size, bool)
    drawn[lines] = True
    pairs = compress(track(corpus.pairs(), "Sampling", total=corpus.size, unit="pairs"), drawn)
    last_first: list[tuple[int, TextPair]] = []
    total = 0
    for turn, pair in zip(np.argsort(lines).tolist(), pairs, strict=False):
        if pair[0].strip() and pair[1].strip() and not is_too_long(pair):
            heapq.heappush(last_first, (-turn, pair))
            total += work(pair)
            while total > _SAMPLE_WORK:
                total -= work(heapq.heappop(last_first)[1])
    return [pair for _, pair in sorted(last_first, reverse=True)]
