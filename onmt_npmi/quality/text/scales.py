"""Signals in the corpus's own terms, so that one set of weights serves any languages."""

from collections.abc import Sequence

import numpy as np

Signals = dict[str, np.ndarray]  # [B] each

# These are measured from the corpus's median, in its spread. That is never taken for less than it is in
# news text, or a uniform corpus would lose its slightly unusual pairs.
_LEAST_SPREADS = {
    "npmi": 0.1,
    "missing": 0.15,
    "missing_on_both": 0.15,
    "unknown": 0.1,
    "length": 1.2,
    "crossed": 0.35,
    "odd": 0.4,
    "copied": 0.15,
    "capitals": 0.15,
    "commas": 0.08,
}
# The others are 0 for most pairs. Where one is on more often than this, as capitals are beside a script
# that has none, it says less, and nothing if it is always on.
_USUAL_RATES = {"starts_differ": 0.05, "ends_differ": 0.1, "foreign": 0.05}
_QUARTILE = 0.6745  # in standard deviations


class Scales:
    def __init__(self, parts: Sequence[Signals], aligned: np.ndarray) -> None:
        """`aligned` [B] weighs the pairs, so that even a mostly misaligned corpus is measured by its good ones."""
        self._centres_and_factors: dict[str, tuple[float, float]] = {}
        for name in parts[0]:
            values = np.concatenate([part[name] for part in parts])
            kind = name.removeprefix("source_").removeprefix("target_")
            if kind in _LEAST_SPREADS:
                centre = self.median(values, aligned)
                spread = self.median(np.abs(values - centre), aligned) / _QUARTILE
                self._centres_and_factors[name] = centre, 1 / max(spread, _LEAST_SPREADS[kind])
            elif kind in _USUAL_RATES:
                rate = max(np.average(values > 0, weights=aligned), _USUAL_RATES[kind])
                self._centres_and_factors[name] = 0, np.log(rate) / np.log(_USUAL_RATES[kind])

    def standardise(self, signals: Signals) -> Signals:
        scales = {name: self._centres_and_factors.get(name, (0.0, 1.0)) for name in signals}
        return {name: (signals[name] - float(centre)) * factor for name, (centre, factor) in scales.items()}

    @staticmethod
    def median(values: np.ndarray, weights: np.ndarray) -> float:
        order = np.argsort(values, kind="stable")
        cumulative = np.cumsum(weights[order])
        return float(values[order[np.searchsorted(cumulative, cumulative[-1] / 2)]])
