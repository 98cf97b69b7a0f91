"""The mean row of the output layer, which is all that label smoothing needs to know of it."""

# Triton would read annotations on a kernel as the types to compile it for.
# mypy: allow-untyped-defs

import torch
import triton
import triton.language as tl
from torch import Tensor

from npmi_kernels.layer import OutputLayer
from npmi_kernels.triton_ops.launching import blocks, launch

MEANS = {"BANDS": 32, "ROWS": 64, "DEPTH": 64, "num_warps": 4}


@triton.jit
def partial_means_kernel(
    weight, bias, shares, vocabulary,
    SIZE: tl.constexpr, BIASED: tl.constexpr, BANDS: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """One program for each band of rows and block of columns; `shares` is [BANDS, d + 1]."""
    band = tl.program_id(0).to(tl.int64)
    depth = tl.program_id(1) * DEPTH + tl.arange(0, DEPTH)
    weight_sums = tl.zeros([ROWS, DEPTH], tl.float32)
    bias_sums = tl.zeros([ROWS], tl.float32)
    for first in range(0, vocabulary, BANDS * ROWS):
        rows = first + band * ROWS + tl.arange(0, ROWS)
        inside = (rows < vocabulary)[:, None] & (depth < SIZE)[None, :]
        weight_sums += tl.load(weight + rows[:, None] * SIZE + depth[None, :], inside, 0.0).to(tl.float32)
        if BIASED:
            bias_sums += tl.load(bias + rows, rows < vocabulary, 0.0).to(tl.float32)
    tl.store(shares + band * (SIZE + 1) + depth, tl.sum(weight_sums, 0) / vocabulary, depth < SIZE)
    if tl.program_id(1) == 0:
        tl.store(shares + band * (SIZE + 1) + SIZE, tl.sum(bias_sums, 0) / vocabulary)


def mean_row(layer: OutputLayer) -> Tensor:
    """[d + 1]: the mean of the weight's rows, then that of the bias. Zeros if there is no smoothing."""
    vocabulary, size = layer.weight.shape
    if not layer.smoothing:
        return layer.weight.new_zeros(size + 1, dtype=torch.float32)
    shares = layer.weight.new_empty(MEANS["BANDS"], size + 1, dtype=torch.float32)
    launch(
        partial_means_kernel, (MEANS["BANDS"], blocks(size, MEANS["DEPTH"])),
        layer.weight, layer.weight if layer.bias is None else layer.bias, shares, vocabulary,
        SIZE=size, BIASED=layer.bias is not None, **MEANS,
    )  # fmt: skip
    return shares.sum(0)
