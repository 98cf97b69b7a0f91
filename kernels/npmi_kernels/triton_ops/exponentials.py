"""Forward of the bfloat16 head: the first matrix product stores exponentials, so no softmax pass follows.

Logits exist only as float32 accumulators, in bits (times log2 e). Each tile stores 2 ** (logit - shift) with
its rows' peaks and sums. The shift is the multiple of 128 nearest to the tile's peak. That is 0 for peaks
within 44 nats of zero, and bfloat16 has the range for that, so as a rule all tiles of a row agree. Where
they do not, the second kernel rescales that row by exact powers of two. No logit can overflow, and
what a GPU flushes to zero is under 2 ** -60 of its row's sum.

The second kernel also prepares the buffer E for `exponentials_backward`: with s the row sum and e the
smoothing, it subtracts (1 - e) * s from the gold entry, and writes s in the spare column V.
"""

# Triton would read annotations on a kernel as the types to compile it for.
# mypy: allow-untyped-defs

import math
import os

import torch
import triton
import triton.language as tl
from torch import Tensor

from npmi_kernels.layer import OutputLayer, Saved
from npmi_kernels.results import TokenScores
from npmi_kernels.triton_ops.launching import blocks, launch, round_up
from npmi_kernels.triton_ops.means import mean_row

PROJECT = {"ROWS": 128, "COLUMNS": 128, "DEPTH": 64, "BAND": 16, "num_warps": 4, "num_stages": 3}
SCORE = {"ROWS": 8, "TILES": 64, "num_warps": 4}
BITS = tl.constexpr(math.log2(math.e))
# The gold logit and the peak add the same products in different orders, so they may differ by rounding.
TIE = tl.constexpr(1e-3)
INTERPRETED = tl.constexpr(os.environ.get("TRITON_INTERPRET") == "1")


@triton.jit
def _shift(peak):
    return tl.math.floor(peak * (1 / 128) + 0.5) * 128  # a GPU multiplies exactly, but divides roughly


@triton.jit
def _scale_down(values, bits):
    """values * 2 ** bits, in two steps: 2 ** -128 is a denormal, for which a GPU's exp2 returns 0."""
    root = tl.math.exp2(bits * 0.5)
    return values * root * root


@triton.jit(do_not_specialize=[6])
def project_kernel(
    hidden, weight, bias, exponentials, peaks, totals, tokens, width, vocabulary,
    SIZE: tl.constexpr, BIASED: tl.constexpr, KEEP: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr, BAND: tl.constexpr,
):  # fmt: skip
    """One program for each tile; `peaks` and `totals` are [tiles across, N]."""
    # Programs go down a band of row tiles before they move across, so the operands they share stay in L2.
    per_band = BAND * tl.cdiv(vocabulary, COLUMNS)
    top = tl.program_id(0) // per_band * BAND
    height = tl.minimum(tl.cdiv(tokens, ROWS) - top, BAND)
    across = tl.program_id(0) % per_band // height
    first_row, first_column = (top + tl.program_id(0) % per_band % height) * ROWS, across * COLUMNS
    rows, columns = first_row + tl.arange(0, ROWS), first_column + tl.arange(0, COLUMNS)

    depth = tl.arange(0, DEPTH)
    # Scalar pointers and 32-bit offsets: tiles of 64-bit pointers would spill out of the registers.
    hidden += first_row.to(tl.int64) * SIZE
    weight += first_column.to(tl.int64) * SIZE
    left = (tl.minimum(rows, tokens - 1) - first_row)[:, None] * SIZE + depth[None, :]
    right = (tl.minimum(columns, vocabulary - 1) - first_column)[None, :] * SIZE + depth[:, None]
    logits = tl.zeros([ROWS, COLUMNS], tl.float32)
    for first in range(0, SIZE, DEPTH):
        if SIZE % DEPTH == 0:
            states, weights = tl.load(hidden + left), tl.load(weight + right)
        else:
            inside = first + depth < SIZE
            states = tl.load(hidden + left, inside[None, :], 0.0)
            weights = tl.load(weight + right, inside[:, None], 0.0)
        if INTERPRETED:  # NumPy has no bfloat16, and the interpreter would multiply the bit patterns
            states, weights = states.to(tl.float32), weights.to(tl.float32)
        logits += tl.dot(states, weights)
        hidden += DEPTH
        weight += DEPTH

    offset = tl.where(columns < vocabulary, 0.0, float("-inf"))
    if BIASED:
        offset += tl.load(bias + columns, mask=columns < vocabulary, other=0).to(tl.float32) * BITS
    logits = logits * BITS + offset[None, :]
    peak = tl.maximum(tl.max(logits, 1), -1e30)  # finite, so that a tile of -inf gives no NaN
    powers = tl.math.exp2(logits - _shift(peak)[:, None])
    statistics = across.to(tl.int64) * tokens + rows
    tl.store(peaks + statistics, peak, mask=rows < tokens)
    tl.store(totals + statistics, tl.sum(powers, 1), mask=rows < tokens)
    if KEEP:
        tile = exponentials + rows.to(tl.int64)[:, None] * width + columns[None, :]
        tl.store(tile, powers, mask=(rows < tokens)[:, None] & (columns < width)[None, :])


@triton.jit
def _merge_tiles(peaks, totals, rows, tokens, tiles_across, ROWS: tl.constexpr, TILES: tl.constexpr):
    """Each row's peak, its sum under the shift of that peak, and whether any tile had another shift."""
    peak = tl.full([ROWS], -1e30, tl.float32)
    lowest = tl.full([ROWS], 1e30, tl.float32)
    total = tl.zeros([ROWS], tl.float32)
    for first in range(0, tiles_across, TILES):
        tiles = (first + tl.arange(0, TILES)).to(tl.int64)[:, None]
        inside = (tiles < tiles_across) & (rows < tokens)[None, :]
        tile_peaks = tl.load(peaks + tiles * tokens + rows[None, :], mask=inside, other=-1e30)
        tile_totals = tl.load(totals + tiles * tokens + rows[None, :], mask=inside, other=0)
        new_peak = tl.maximum(peak, tl.max(tile_peaks, 0))
        total = _scale_down(total, _shift(peak) - _shift(new_peak))
        total += tl.sum(_scale_down(tile_totals, _shift(tile_peaks) - _shift(new_peak)[None, :]), 0)
        lowest = tl.minimum(lowest, tl.min(tl.where(inside, tile_peaks, 1e30), 0))
        peak = new_peak
    return peak, total, _shift(lowest) < _shift(peak)


@triton.jit
def _rescale(row_starts, peaks, rows, uneven, shift, tokens, width, tiles_across, COLUMNS: tl.constexpr):
    """Bring the tiles of the `uneven` rows to their row's shift."""
    for across in range(0, tiles_across):
        columns = across * COLUMNS + tl.arange(0, COLUMNS)[None, :]
        tile_shift = _shift(tl.load(peaks + rows, mask=uneven, other=0))
        stale = (uneven & (tile_shift != shift))[:, None] & (columns < width)
        powers = tl.load(row_starts[:, None] + columns, mask=stale, other=0).to(tl.float32)
        powers = _scale_down(powers, tl.minimum(tile_shift - shift, 0.0)[:, None])
        tl.store(row_starts[:, None] + columns, powers, mask=stale)
        peaks += tokens


@triton.jit(do_not_specialize=[12])
def score_tiles_kernel(
    hidden, weight, bias, exponentials, peaks, totals, mean_weight, target,
    logprobs, losses, correct, row_totals, tokens, width, vocabulary, pad_id, smoothing,
    SIZE: tl.constexpr, BIASED: tl.constexpr, KEEP: tl.constexpr, SMOOTH: tl.constexpr,
    ROWS: tl.constexpr, TILES: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """One program for a few rows. `mean_weight` [d + 1] ends with the mean of the bias."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    inside = rows < tokens
    gold = tl.load(target + rows, mask=inside, other=0)
    real = inside & (gold != pad_id)
    known = real & (gold >= 0) & (gold < vocabulary)

    gold_logit = tl.where(known, 0.0, float("nan"))  # an id outside the vocabulary is never read or written
    mean_logit = tl.zeros([ROWS], tl.float32)
    if BIASED:
        gold_logit += tl.load(bias + gold, mask=known, other=0).to(tl.float32)
    if SMOOTH:
        mean_logit += tl.load(mean_weight + SIZE)
    for first in range(0, SIZE, 512):
        depth = first + tl.arange(0, 512)[None, :]
        needed = known[:, None] & (depth < SIZE)
        states = tl.load(hidden + rows[:, None] * SIZE + depth, mask=needed, other=0).to(tl.float32)
        gold_weights = tl.load(weight + gold[:, None] * SIZE + depth, mask=needed, other=0).to(tl.float32)
        gold_logit += tl.sum(states * gold_weights, 1)
        if SMOOTH:
            mean_logit += tl.sum(states * tl.load(mean_weight + depth, mask=depth < SIZE, other=0), 1)

    tiles_across = tl.cdiv(vocabulary, COLUMNS)
    peak, total, uneven = _merge_tiles(peaks, totals, rows, tokens, tiles_across, ROWS, TILES)
    total = tl.where(inside, total, 1.0)
    gold_bits = gold_logit * BITS - _shift(peak)
    logprob = gold_bits / BITS - tl.log(total)
    logprob = tl.where(logprob > 0, 0.0, logprob)
    loss = smoothing * (gold_logit - mean_logit) - logprob
    tl.store(logprobs + rows, tl.where(real, logprob, 0.0), mask=inside)
    tl.store(losses + rows, tl.where(real, loss, 0.0), mask=inside)
    tl.store(correct + rows, real & (gold_logit * BITS >= peak - TIE), mask=inside)

    if KEEP:
        row_starts = exponentials + rows * width
        if tl.max((uneven & real).to(tl.int32), 0) > 0:
            _rescale(
                row_starts, peaks, rows, uneven & real, _shift(peak), tokens, width, tiles_across, COLUMNS
            )
        tl.debug_barrier()  # other threads may have just rescaled the entries written below
        tl.store(row_starts + gold, tl.math.exp2(gold_bits) - (1 - smoothing) * total, mask=known)
        tl.store(row_starts + vocabulary, total, mask=inside)
        tl.store(row_totals + rows, total, mask=inside)


def forward(layer: OutputLayer, hidden: Tensor, target: Tensor, keep: bool) -> tuple[TokenScores, Saved]:
    tokens, (vocabulary, size) = hidden.shape[0], layer.weight.shape
    width = round_up(vocabulary + 1, 64)
    tiles_across = blocks(vocabulary, PROJECT["COLUMNS"])
    exponentials = hidden.new_empty(tokens if keep else 1, width)
    peaks, totals = (hidden.new_empty(tiles_across, tokens, dtype=torch.float32) for _ in range(2))
    operands = (
        hidden,
        layer.weight,
        layer.weight if layer.bias is None else layer.bias,
        exponentials,
        peaks,
        totals,
    )
    constants = {"SIZE": size, "BIASED": layer.bias is not None, "KEEP": keep}
    launch(
        project_kernel, (blocks(tokens, PROJECT["ROWS"]) * tiles_across,),
        *operands, tokens, width, vocabulary, **constants, **PROJECT,
    )  # fmt: skip

    mean_weight = mean_row(layer)
    logprob, loss, row_totals = (peaks.new_empty(tokens) for _ in range(3))
    correct = torch.empty_like(target, dtype=torch.bool)
    launch(
        score_tiles_kernel, (blocks(tokens, SCORE["ROWS"]),),
        *operands, mean_weight, target, logprob, loss, correct, row_totals, tokens, width, vocabulary,
        layer.pad_id, layer.smoothing,
        **constants, SMOOTH=layer.smoothing > 0, COLUMNS=PROJECT["COLUMNS"], **SCORE,
    )  # fmt: skip
    return TokenScores(logprob, loss, correct), (exponentials, row_totals, mean_weight)
