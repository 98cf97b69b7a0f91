"""How far a score can be trusted, given that the test set is a sample of segments."""

from collections.abc import Callable, Iterator

import numpy as np

CONFIDENCE = 0.95
SIGNIFICANCE = 0.05
_CELLS_AT_ONCE = 2_000_000  # of a [resamples, segments] matrix
_ROUNDING = 1e-9  # differences this close are ties

Scorer = Callable[[list[float]], float]


def bootstrap(statistics: np.ndarray, score: Scorer, resamples: int, seed: int) -> np.ndarray:
    """Scores of test sets drawn with replacement, [resamples]. A seed draws the same sets for all systems."""
    segments = len(statistics)
    generator = np.random.default_rng(seed)
    sums = []
    for rows in _blocks(resamples, segments):
        draws = generator.integers(segments, size=(rows, segments))
        times_drawn = np.stack([np.bincount(row, minlength=segments) for row in draws])
        sums.append(times_drawn.astype(np.float64) @ statistics)
    return _scores(np.concatenate(sums), score)


def interval(samples: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(samples, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def paired_p_value(
    system: np.ndarray, baseline: np.ndarray, score: Scorer, resamples: int, seed: int
) -> float:
    """Two-sided approximate randomisation: how often swapping outputs at random gives so large a gap.

    Ties count against significance, so a system that equals its baseline gets p = 1.
    """
    generator = np.random.default_rng(seed)
    system_sums, baseline_sums = system.sum(0), baseline.sum(0)
    observed = abs(score(system_sums.tolist()) - score(baseline_sums.tolist()))
    as_large = 0
    for rows in _blocks(resamples, len(system)):
        swapped = generator.integers(2, size=(rows, len(system))).astype(np.float64)
        moved = swapped @ (baseline - system)  # [rows, K]
        gaps = np.abs(_scores(system_sums + moved, score) - _scores(baseline_sums - moved, score))
        as_large += int(np.sum(gaps >= observed - _ROUNDING))
    return (as_large + 1) / (resamples + 1)


def _blocks(resamples: int, segments: int) -> Iterator[int]:
    size = max(1, _CELLS_AT_ONCE // segments)
    return (min(size, resamples - done) for done in range(0, resamples, size))


def _scores(sums: np.ndarray, score: Scorer) -> np.ndarray:
    return np.array([score(row) for row in sums.tolist()])
