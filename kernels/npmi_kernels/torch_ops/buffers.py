"""The [N, V] buffer of the CPU head.

Torch maps a large CPU tensor afresh each time, and the page faults of 64 MB cost nearly as much as a matrix
product. So the memory comes from NumPy, which asks Linux for huge pages, and serves the next call too.
"""

import collections
import weakref

import numpy as np
import torch
from torch import Tensor

LARGEST_KEPT = 2**28  # bytes: the most that stays allocated between calls
_spare: collections.deque[np.ndarray] = collections.deque(maxlen=1)


def new_buffer(like: Tensor, rows: int, width: int) -> Tensor:
    if not like.is_cpu:
        return like.new_empty(rows, width)
    size = rows * width * like.itemsize
    memory = _take(size)
    lent = memory[:size]
    if len(memory) <= LARGEST_KEPT:
        weakref.finalize(lent, _spare.append, memory)  # once no tensor refers to it any more
    return torch.from_numpy(lent).view(like.dtype).view(rows, width)


def release() -> None:
    _spare.clear()


def _take(size: int) -> np.ndarray:
    try:
        memory = _spare.pop()  # atomic, so two threads never get the same memory
    except IndexError:
        return np.empty(size, np.uint8)
    return memory if len(memory) >= size else np.empty(size, np.uint8)
