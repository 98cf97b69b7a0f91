"""What the report shows of a scored corpus, gathered in two passes and in bounded memory."""

import math
import random
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from matplotlib.ticker import MaxNLocator

from onmt_npmi.cleaning.corpus import ScoredCorpus
from onmt_npmi.cleaning.results import OK
from onmt_npmi.cleaning.table import Row
from onmt_npmi.progress import track

Item = TypeVar("Item")
Example = tuple[Row, str, str]

SAMPLED_SCORES = 100_000
BARS_IN_BAND = 5

_BANDS = 10
_SHARES = (0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.25, 0.1)
_EXAMPLES_IN_BAND, _EXAMPLES_OF_REASON = 4, 3
_MAX_REASONS = 20  # an edited table may have a new one on every row


class Sample(Generic[Item]):
    """A seeded, uniform sample of a stream, and the stream's length."""

    def __init__(self, size: int) -> None:
        self.items: list[Item] = []
        self.count = 0
        self._size, self._chance = size, random.Random(1)

    def add(self, item: Item) -> None:
        self.count += 1
        if self.count <= self._size:
            self.items.append(item)
        elif (place := int(self._chance.random() * self.count)) < self._size:
            self.items[place] = item


@dataclass(frozen=True, kw_only=True)
class Survey:
    edges: list[float]  # of the bars; the outer bars also hold whatever lies beyond them
    bars: list[int]
    bands: list[Sample[Example]]  # each spans BARS_IN_BAND bars, lowest first
    reasons: dict[str, Sample[Example]]  # commonest first
    share_thresholds: dict[float, float]  # share of all pairs -> the lowest score among that many best

    @property
    def band_edges(self) -> list[float]:
        return self.edges[::BARS_IN_BAND]

    def examples(self) -> list[Example]:
        samples = [*self.bands, *(sample for reason, sample in self.reasons.items() if reason != OK)]
        return list({row.line: (row, x, y) for sample in samples for row, x, y in sample.items}.values())


def survey_corpus(scored: ScoredCorpus) -> Survey:
    size = scored.corpus.size
    sampled: Sample[float] = Sample(SAMPLED_SCORES)
    for row in track(scored.rows(), "Reading scores", total=size, unit="pairs"):
        sampled.add(row.score)
    best_first = sorted(sampled.items, reverse=True)
    edges = _edges([0, 1] if scored.column == "quality" else best_first)

    bars, inner_edges = [0] * (len(edges) - 1), edges[1:-1]
    bands: list[Sample[Example]] = [Sample(_EXAMPLES_IN_BAND) for _ in bars[::BARS_IN_BAND]]
    reasons: dict[str, Sample[Example]] = defaultdict(lambda: Sample(_EXAMPLES_OF_REASON))
    for example in track(scored.pairs(), "Reading pairs", total=size, unit="pairs"):
        row = example[0]
        reasons[row.reason if row.reason in reasons or len(reasons) < _MAX_REASONS else "other"].add(example)
        if row.scored:
            bar = bisect_right(inner_edges, row.score)
            bars[bar] += 1
            bands[bar // BARS_IN_BAND].add(example)

    ranks = {share: round(share * len(best_first)) for share in _SHARES}
    return Survey(
        edges=edges,
        bars=bars,
        bands=bands,
        reasons=dict(sorted(reasons.items(), key=lambda item: -item[1].count)),
        share_thresholds={
            share: best_first[rank - 1]
            for share, rank in ranks.items()
            if rank and best_first[rank - 1] > -math.inf
        },
    )


def _edges(scores: list[float]) -> list[float]:
    """Round numbers, which a user can type as they are printed. Outliers do not stretch them."""
    low, high = np.percentile([s for s in scores if s > -math.inf] or [0], [0.5, 99.5], method="nearest")
    ticks = MaxNLocator(_BANDS, steps=[1, 2, 5, 10]).tick_values(low, max(high, low + 0.1))
    edges = np.linspace(ticks[0], ticks[-1], (len(ticks) - 1) * BARS_IN_BAND + 1)
    return [round(float(edge), 8) + 0.0 for edge in edges]  # adding 0.0 turns -0.0 into 0.0
