"""c(t): how much of the loss is weighted at a step."""

from dataclasses import dataclass
from typing import Literal

# The paper's IWSLT constant, 800, suits a run of about 50,000 steps; c then ends near 0.28.
PAPER_TAU = 800.0
PAPER_STEPS = 50_000


@dataclass(frozen=True, kw_only=True)
class Schedule:
    kind: Literal["exponential", "step"]
    c0: float = 0.6
    r: float = 0.99
    tau: float = PAPER_TAU
    start: int = 0
    origin: int = 0  # steps that the translation model had before its language models joined

    def __call__(self, step: int) -> float:
        if self.kind == "step":
            return float(step >= self.start)
        return (1 - self.r ** ((step - self.origin) / self.tau)) * self.c0


def default_tau(steps: int) -> float:
    """The paper's pace, scaled to a run of `steps`."""
    return PAPER_TAU * steps / PAPER_STEPS if steps > 0 else PAPER_TAU


def default_start(steps: int) -> int:
    """A third of the run, as CBMI's authors chose."""
    return (steps if steps > 0 else PAPER_STEPS) // 3
