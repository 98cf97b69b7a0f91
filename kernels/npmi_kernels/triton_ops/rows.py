"""One pass over a row of logits, and the gold log-probabilities that come from it."""

# Triton would read annotations on a kernel as the types to compile it for.
# mypy: allow-untyped-defs

import torch
import triton
import triton.language as tl
from torch import Tensor

from npmi_kernels.triton_ops.launching import launch

SCAN = {"BLOCK": 2048, "num_warps": 4}


@triton.jit
def _absorb(peak, total, logit_sum, pointers, inside):
    """One step of the online softmax: `total` is the sum of exp(logit - peak) so far."""
    values = tl.load(pointers, mask=inside, other=0).to(tl.float32)
    logit_sum += values
    values = tl.where(inside, values, float("-inf"))
    new_peak = tl.maximum(peak, tl.max(values, 0))
    return new_peak, total * tl.exp(peak - new_peak) + tl.exp(values - new_peak), logit_sum


@triton.jit
def scan_row(logits, start, step, vocabulary, CONTIGUOUS: tl.constexpr, BLOCK: tl.constexpr):
    """The peak, log(sum(exp(logit - peak))) and the sum of the row that begins at `logits + start`.

    The body of the row runs between multiples of 8 elements, so its loads are 16 bytes wide whatever the
    vocabulary's size. The few elements before and after it are read one by one.
    """
    body_start = (start + 7) // 8 * 8
    lead = (body_start - start).to(tl.int32)
    body = tl.maximum(vocabulary - lead, 0) // 8 * 8

    lanes = tl.arange(0, 16)
    columns = tl.where(lanes < 8, lanes, lead + body + lanes - 8)
    inside = (columns < vocabulary) & ((lanes < lead) | (lanes >= 8))
    lowest = tl.full([], -1e30, tl.float32)  # finite, so that a block of -inf gives no NaN
    nothing = tl.zeros([16], tl.float32)
    edges = logits + start + columns.to(tl.int64) * step
    edge_peak, edge_total, edge_sum = _absorb(lowest, nothing, nothing, edges, inside)

    peak = edge_peak
    total = tl.zeros([BLOCK], tl.float32)
    logit_sum = tl.zeros([BLOCK], tl.float32)
    for first in range(0, body, BLOCK):
        offsets = first + tl.arange(0, BLOCK)
        if CONTIGUOUS:
            pointers = logits + body_start + offsets
        else:
            pointers = logits + start + (lead + offsets).to(tl.int64) * step
        peak, total, logit_sum = _absorb(peak, total, logit_sum, pointers, offsets < body)
    row_total = tl.sum(total, 0) + tl.sum(edge_total, 0) * tl.exp(edge_peak - peak)
    return peak, tl.log(row_total), tl.sum(logit_sum, 0) + tl.sum(edge_sum, 0)


@triton.jit
def load_gold(row, step, gold, vocabulary):
    """An id outside the vocabulary gives NaN, never a read out of bounds."""
    return tl.load(row + gold * step, mask=(gold >= 0) & (gold < vocabulary), other=float("nan")).to(
        tl.float32
    )


@triton.jit(do_not_specialize=[3, 4, 5, 6])
def gold_logprobs_kernel(
    logits, ids, logprobs, length, sentence_step, position_step, step, vocabulary, pad_id,
    CONTIGUOUS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """One program for each token. Padding reads no logits."""
    token = tl.program_id(0).to(tl.int64)
    gold = tl.load(ids + token)
    logprob = tl.zeros([], tl.float32)
    if gold != pad_id:
        start = token // length * sentence_step + token % length * position_step
        gold_logit = load_gold(logits + start, step, gold, vocabulary)
        peak, log_total, _ = scan_row(logits, start, step, vocabulary, CONTIGUOUS, BLOCK)
        logprob = gold_logit - peak - log_total
    tl.store(logprobs + token, logprob)


def gold_logprobs(logits: Tensor, gold: Tensor, pad_id: int) -> Tensor:
    """[B, T, V] logits of any strides and [B, T] ids give [B, T] log-probabilities."""
    logprobs = torch.empty(gold.shape, dtype=torch.float32, device=logits.device)
    _, length, vocabulary = logits.shape
    launch(
        gold_logprobs_kernel, (gold.numel(),),
        logits, gold.contiguous(), logprobs, length, *logits.stride(), vocabulary, pad_id,
        CONTIGUOUS=logits.stride(2) == 1, **SCAN,
    )  # fmt: skip
    return logprobs
