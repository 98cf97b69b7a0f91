"""Progress on standard error, so that standard output stays clean for results."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def track(
    items: Iterable[Item], description: str, *, total: int | None = None, done: int = 0, unit: str = "lines"
) -> Iterator[Item]:
    """Yield `items` under a progress bar, which appears only if the work lasts."""
    yield from tqdm(
        items, desc=description, total=total, initial=done, unit=f" {unit}", delay=1, mininterval=1
    )
