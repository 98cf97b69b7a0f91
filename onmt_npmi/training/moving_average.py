"""`average_decay`: an exponential moving average of the parameters, with OpenNMT-py's arithmetic."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor, nn


def updated_average(
    averages: Sequence[Tensor] | None, model: nn.Module, step: int, decay: float
) -> list[Tensor]:
    """`decay` is the share of the new values. It is larger in the first steps."""
    if averages is None:
        return [parameter.detach().clone() for parameter in model.parameters()]
    share = max(decay, 1 - (step + 1) / (step + 10))
    pairs = zip(averages, model.parameters(), strict=True)
    return [(1 - share) * average + parameter.detach() * share for average, parameter in pairs]


@contextmanager
def swapped_in(averages: Sequence[Tensor] | None, model: nn.Module) -> Iterator[None]:
    swapped = list(zip(model.parameters(), averages or [], strict=False))
    trained = [parameter.data for parameter, _ in swapped]
    for parameter, average in swapped:
        parameter.data = average
    yield
    for (parameter, _), value in zip(swapped, trained, strict=True):
        parameter.data = value
