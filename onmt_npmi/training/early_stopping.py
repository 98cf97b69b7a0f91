"""OpenNMT-py's patience rule, worked out from the run's history, so that a resume cannot lose it."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from onmt_npmi.settings.training import CRITERIA

DEFAULT_CRITERIA = ("ppl", "accuracy")

History = Sequence[dict[str, Any]]


def patience_left(
    history: History, criteria: Sequence[str] | None, patience: int, finished_cycles: int
) -> int:
    """0 means stop. In the block regime each finished cycle is judged once, by its best figures."""
    _, misses = max(_misses(history, criteria, finished_cycles), default=(0, 0))
    return max(patience - misses, 0)


def plateau(
    history: History, criteria: Sequence[str] | None, patience: int, finished_cycles: int
) -> int | None:
    """The step at which patience first ran out, whatever came after."""
    return next(
        (step for step, misses in _misses(history, criteria, finished_cycles) if misses >= patience), None
    )


def _misses(
    history: History, criteria: Sequence[str] | None, finished_cycles: int
) -> Iterator[tuple[int, int]]:
    """Each judgement's step, and how much patience was used up by then."""
    figures = [CRITERIA[name.lower()] for name in criteria or DEFAULT_CRITERIA]
    judged = [
        entry
        for entry in history
        if all(entry.get(figure) is not None for figure, _ in figures)
        and (entry.get("cycle") is None or entry["cycle"] < finished_cycles)
    ]
    best = [-float("inf")] * len(figures)
    worse = stalled = 0
    for _, group in groupby(
        judged, key=lambda entry: -entry["step"] if entry.get("cycle") is None else entry["cycle"]
    ):
        entries = list(group)
        scores = [max(sign * entry[figure] for entry in entries) for figure, sign in figures]
        if all(new > old for new, old in zip(scores, best, strict=True)):
            best, worse, stalled = scores, 0, 0
        elif all(new < old for new, old in zip(scores, best, strict=True)):
            worse += 1
        else:
            stalled += 1
        yield entries[-1]["step"], max(worse, stalled)
