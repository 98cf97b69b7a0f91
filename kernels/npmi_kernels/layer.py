"""What the ways of computing the head have in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from npmi_kernels.results import TokenScores


@dataclass(frozen=True, kw_only=True)
class OutputLayer:
    weight: Tensor  # [V, d] contiguous, in the dtype of the matrix products
    bias: Tensor | None  # [V] contiguous
    gradient_dtype: torch.dtype  # of the caller's weight: a head that writes it saves autograd a cast
    pad_id: int
    smoothing: float


class Gradients(NamedTuple):
    hidden: Tensor  # [N, d]
    weight: Tensor  # [V, d]
    bias: Tensor | None  # [V]


Saved = tuple[Tensor, ...]


class Head(NamedTuple):
    """One way to compute the head, over contiguous hidden states [N, d] and targets [N].

    forward(layer, hidden, target, keep) scores the tokens and, if `keep`, saves one [N, V] buffer.
    backward(layer, hidden, target, saved, upstream) differentiates sum(upstream * loss), ignoring padding.
    It may overwrite what was saved.
    """

    forward: Callable[[OutputLayer, Tensor, Tensor, bool], tuple[TokenScores, Saved]]
    backward: Callable[[OutputLayer, Tensor, Tensor, Saved, Tensor], Gradients]


def row_chunks(rows: int, width: int, *, elements: int, multiple: int = 1) -> Iterator[slice]:
    """Cut a [rows, width] matrix into runs of rows that hold about `elements` each."""
    step = max(elements // width // multiple, 1) * multiple
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
