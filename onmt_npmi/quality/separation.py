"""How well a score tells a corpus from a shuffled copy of it. A judge that cannot do that cannot judge."""

from typing import NamedTuple

import numpy as np

from onmt_npmi.quality.verdict import CUT

_LEAST_AUROC = 0.6  # a perfect judge has this where four pairs in five are misaligned
_MOST_KEPT = 0.5
_BANDS = (0.5, 0.75, 0.9, 0.97, 0.99)  # as quantiles of the shuffled pairs


def auroc(good: np.ndarray, bad: np.ndarray) -> float:
    """The chance that a good pair scores above a bad one. A tie counts half."""
    if not len(good) or not len(bad):
        return 0.5
    ordered = np.sort(bad)
    below = np.searchsorted(ordered, good, "left") + np.searchsorted(ordered, good, "right")
    return float(below.mean()) / 2 / len(bad)


class Separation(NamedTuple):
    auroc: float  # of the corpus's qualities against the shuffled copy's
    shuffled_kept: float  # the share of that copy which passes the cut

    @classmethod
    def measure(cls, quality: np.ndarray, shuffled: np.ndarray) -> "Separation":
        return cls(auroc(quality, shuffled), int((shuffled >= CUT).sum()) / max(len(shuffled), 1))

    @property
    def can_judge(self) -> bool:
        """To rank the shuffled pairs a little lower is not enough: the cut must take them."""
        return self.auroc >= _LEAST_AUROC and self.shuffled_kept <= _MOST_KEPT

    def __str__(self) -> str:
        return f"AUROC {self.auroc:.2f}; {self.shuffled_kept:.0%} of the shuffled pairs pass"


class Mixture:
    """A corpus as aligned pairs, and others that score as the shuffled ones do.

    Few aligned pairs score under the shuffled ones' median, so the pairs there give the others' share.
    """

    def __init__(self, scores: np.ndarray, shuffled: np.ndarray) -> None:
        self._edges = np.quantile(shuffled, _BANDS)
        real, unrelated = (
            (np.bincount(self._bands(values), minlength=len(_BANDS) + 1) + 1e-6) / len(values)
            for values in (scores, shuffled)
        )
        unrelated_share = float(min(real[0] / unrelated[0], 1))
        self._aligned = np.maximum.accumulate((1 - unrelated_share * unrelated / real).clip(1e-3, 1))

    def aligned(self, scores: np.ndarray) -> np.ndarray:
        """Each pair's chance of being aligned."""
        return self._aligned[self._bands(scores)]

    def _bands(self, scores: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._edges, scores)
