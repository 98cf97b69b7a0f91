"""The one shape that every metric has: numbers for each segment, which add up to a corpus score.

Resampling and subsets then need only sums, so no text is scored twice.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Texts:
    sources: Sequence[str] | None
    references: Sequence[Sequence[str | None]]  # [reference][segment]; None where one skips a segment
    systems: Mapping[str, Sequence[str]]

    def references_by_segment(self) -> list[list[str]]:
        return [[text for text in row if text is not None] for row in zip(*self.references, strict=True)]

    def transformed(self, target: Callable[[str], str], source: Callable[[str], str] = str) -> "Texts":
        return Texts(
            sources=self.sources and [source(line) for line in self.sources],
            references=[[line and target(line) for line in lines] for lines in self.references],
            systems={name: [target(line) for line in lines] for name, lines in self.systems.items()},
        )


@dataclass(frozen=True, kw_only=True)
class Measurement:
    statistics: dict[str, np.ndarray]  # for each system, [segments, K]
    score: Callable[[list[float]], float]  # from the K sums
    signature: str


def percent(sums: list[float]) -> float:
    """From a total and its count, which is 0 for the tokens of blank outputs."""
    return 100 * sums[0] / max(sums[1], 1)


def mean_percent(values: Mapping[str, Sequence[float]], signature: str) -> Measurement:
    """A metric that is 100 times the mean of one value for each segment."""
    return Measurement(
        statistics={name: np.column_stack([row, np.ones(len(row))]) for name, row in values.items()},
        score=percent,
        signature=signature,
    )
