"""The one way in which kernels are started, and the alignment that their buffers need."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    """Run `kernel` on the device of its first argument; Triton by itself would take the current device."""
    with torch.cuda.device_of(arguments[0]):
        kernel[grid](*arguments, **constants)


def blocks(size: int, block: int) -> int:
    return -(-size // block)


def round_up(size: int, multiple: int) -> int:
    return blocks(size, multiple) * multiple


def pad_vocabulary(parameter: Tensor) -> Tensor:
    """Add rows of zeros up to a multiple of 16: on unaligned matrices cuBLAS is several times slower."""
    missing = -len(parameter) % 16
    return functional.pad(parameter, (0, 0) * (parameter.dim() - 1) + (0, missing)) if missing else parameter
