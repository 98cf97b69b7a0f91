"""Backward of the bfloat16 head: two cuBLAS products with the buffer E that `exponentials` left, as it is.

With row sums s, smoothing e and upstream weights w, the logit gradient is w * (E / s - e / V). So
    d_hidden           = (w / s) * (E @ weight) - e * w * mean(weight)
    [d_weight, d_bias] = P[:V] - e / V * P[V]     where P = E.T @ ((w / s) * [hidden, 1])
The column of ones brings the bias's gradient out of the same product. Row V of P is sum(w * [hidden, 1]),
because column V of E holds s. The kernels here touch only thin matrices.
"""

# Triton would read annotations on a kernel as the types to compile it for.
# mypy: allow-untyped-defs

import torch
import triton
import triton.language as tl
from torch import Tensor

from npmi_kernels.layer import Gradients, OutputLayer, Saved
from npmi_kernels.triton_ops.launching import blocks, launch, pad_vocabulary, round_up

THIN = {"ROWS": 16, "DEPTH": 128, "num_warps": 4}
SPARE = 16


@triton.jit(do_not_specialize=[7])
def weigh_rows_kernel(
    hidden, scaled_hidden, d_hidden, mean_weight, target, row_totals, upstream, tokens, pad_id, smoothing,
    SIZE: tl.constexpr, WIDE: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """Finish `d_hidden`, which holds E @ weight; write (w / s) * [hidden, 1] to `scaled_hidden`."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    depth = tl.program_id(1) * DEPTH + tl.arange(0, DEPTH)[None, :]
    real = (rows < tokens) & (tl.load(target + rows, mask=rows < tokens, other=0) != pad_id)
    weights = tl.load(upstream + rows, mask=real, other=0)
    scale = weights / tl.load(row_totals + rows, mask=real, other=1)

    offsets = rows * SIZE + depth
    states = tl.load(hidden + offsets, mask=real & (depth < SIZE), other=0).to(tl.float32)
    states = tl.where(depth < SIZE, states, 1.0)
    tl.store(scaled_hidden + rows * WIDE + depth, scale * states, mask=(rows < tokens) & (depth < WIDE))
    product = tl.load(d_hidden + offsets, mask=real & (depth < SIZE), other=0).to(tl.float32)
    uniform = smoothing * weights * tl.load(mean_weight + depth, mask=depth < SIZE, other=0)
    tl.store(d_hidden + offsets, scale * product - uniform, mask=(rows < tokens) & (depth < SIZE))


@triton.jit
def split_product_kernel(
    product, d_weight, d_bias, vocabulary, smoothing,
    SIZE: tl.constexpr, WIDE: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """P[:V] - e / V * P[V], parted into the gradients of the weight and of the bias."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    depth = tl.program_id(1) * DEPTH + tl.arange(0, DEPTH)[None, :]
    last = product + (tl.zeros([], tl.int64) + vocabulary) * WIDE
    uniform = smoothing / vocabulary
    inside = (rows < vocabulary) & (depth < SIZE)
    values = tl.load(product + rows * WIDE + depth, mask=inside, other=0).to(tl.float32)
    values -= uniform * tl.load(last + depth, mask=depth < SIZE, other=0).to(tl.float32)
    tl.store(d_weight + rows * SIZE + depth, values, mask=inside)
    if WIDE > SIZE:  # noqa: SIM102 (settled at compile time, the next one at run time)
        if tl.program_id(1) == 0:
            sums = tl.load(product + rows * WIDE + SIZE, mask=rows < vocabulary, other=0).to(tl.float32)
            tl.store(
                d_bias + rows, sums - uniform * tl.load(last + SIZE).to(tl.float32), mask=rows < vocabulary
            )


def backward(layer: OutputLayer, hidden: Tensor, target: Tensor, saved: Saved, upstream: Tensor) -> Gradients:
    exponentials, row_totals, mean_weight = saved
    tokens, (vocabulary, size) = hidden.shape[0], layer.weight.shape
    wide = size if layer.bias is None else round_up(size + 1, SPARE)
    weight = pad_vocabulary(layer.weight)
    d_hidden = exponentials[:, : weight.shape[0]] @ weight
    scaled_hidden = hidden.new_empty(tokens, wide)
    launch(
        weigh_rows_kernel, (blocks(tokens, THIN["ROWS"]), blocks(wide, THIN["DEPTH"])),
        hidden, scaled_hidden, d_hidden, mean_weight, target, row_totals, upstream, tokens,
        layer.pad_id, layer.smoothing, SIZE=size, WIDE=wide, **THIN,
    )  # fmt: skip

    product = exponentials.T @ scaled_hidden  # rows past V come from unwritten columns, and are never read
    d_weight = torch.empty_like(layer.weight, dtype=layer.gradient_dtype)
    d_bias = d_weight.new_empty(vocabulary)
    launch(
        split_product_kernel, (blocks(vocabulary, THIN["ROWS"]), blocks(size, THIN["DEPTH"])),
        product, d_weight, d_bias, vocabulary, layer.smoothing, SIZE=size, WIDE=wide, **THIN,
    )  # fmt: skip
    return Gradients(d_hidden, d_weight, None if layer.bias is None else d_bias)
