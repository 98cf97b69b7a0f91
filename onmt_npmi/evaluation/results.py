"""The scores of several systems on one test set."""

from dataclasses import asdict, dataclass
from typing import Any

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Difference:
    """A system's score less the baseline's."""

    value: float
    low: float
    high: float
    p_value: float


@dataclass(frozen=True, kw_only=True)
class Score:
    value: float
    low: float  # `low` and `high` bound the 95% confidence interval
    high: float
    difference: Difference | None  # None for the baseline itself


@dataclass(frozen=True, kw_only=True)
class Subset:
    segments: int
    scores: dict[str, dict[str, Score]]  # [system][metric]


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    segments: int
    baseline: str
    scores: dict[str, dict[str, Score]]  # [system][metric]
    by_original_language: dict[str, Subset]
    by_domain: dict[str, Subset]
    signatures: dict[str, str]
    unavailable: dict[str, str]  # metrics that were asked for and could not run, with the cause
    resamples: int
    seed: int

    def to_json(self) -> dict[str, Any]:
        return {"version": FORMAT_VERSION, **asdict(self)}
