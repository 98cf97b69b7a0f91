"""Gold log-probabilities to NPMI weights in two launches: within each sentence, then across the batch.

`reference.weights_from_logprobs` has the formulas. Clamps are spelled with `where`, which keeps a NaN as
torch does; Triton's `minimum` and `maximum` would hide it.
"""

# Triton would read annotations on a kernel as the types to compile it for.
# mypy: allow-untyped-defs

from collections.abc import Collection

import torch
import triton
import triton.language as tl
from torch import Tensor

from npmi_kernels.reference import TINY
from npmi_kernels.results import NpmiWeights
from npmi_kernels.triton_ops.launching import blocks, launch

SENTENCE_BLOCK = 128
BATCH_BLOCK = 1024
MOST_PROGRAMS = 128  # each of them sums over all sentences, so their number must not grow with the batch


@triton.jit
def _at_most(values, limit):
    return tl.where(values > limit, limit, values)


@triton.jit
def _at_least(values, limit):
    return tl.where(values < limit, limit, values)


@triton.jit
def _load_real(logprobs, mask, offsets, inside):
    real = tl.load(mask + offsets, mask=inside, other=0) != 0
    return tl.load(logprobs + offsets, mask=real, other=0).to(tl.float32), real


@triton.jit(do_not_specialize=[9, 10])
def sentence_scores_kernel(
    tm, tlm, slm, target_mask, source_mask, token_npmi, sentence_npmi, guarded, tallies,
    target_length, source_length, TINY: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """One program for each sentence. `tallies` [B, 2] gets its sum of positive scores and its length."""
    sentence = tl.program_id(0).to(tl.int64)
    lanes = tl.arange(0, BLOCK)
    log_px = tl.zeros([], tl.float32)
    for first in range(0, source_length, BLOCK):
        inside = first + lanes < source_length
        log_px += tl.sum(_load_real(slm, source_mask, sentence * source_length + first + lanes, inside)[0], 0)

    q_sum = tl.zeros([], tl.float32)
    tm_sum = tl.zeros([], tl.float32)
    positive_sum = tl.zeros([], tl.float32)
    count = tl.zeros([], tl.float32)
    for first in range(0, target_length, BLOCK):
        offsets = sentence * target_length + first + lanes
        inside = first + lanes < target_length
        logprob, real = _load_real(tm, target_mask, offsets, inside)
        q = logprob - tl.load(tlm + offsets, mask=real, other=0).to(tl.float32)
        log_px_given_prefix = log_px + q_sum + tl.cumsum(q, 0) - q
        surprisal = -(logprob + _at_most(log_px_given_prefix, 0.0))
        ratio = q / _at_least(surprisal, TINY)
        score = _at_most(ratio, 1.0)
        changed = ((log_px_given_prefix > 0) | (surprisal < TINY) | (ratio > 1)) & (q != 0)
        tl.store(token_npmi + offsets, score, mask=inside)
        tl.store(guarded + offsets, changed, mask=inside)
        q_sum += tl.sum(q, 0)
        tm_sum += tl.sum(logprob, 0)
        positive_sum += tl.sum(_at_least(score, 0.0), 0)
        count += tl.sum(real.to(tl.float32), 0)

    tl.store(sentence_npmi + sentence, _at_most(q_sum / _at_least(-(tm_sum + log_px), TINY), 1.0))
    tl.store(tallies + 2 * sentence, positive_sum)
    tl.store(tallies + 2 * sentence + 1, count)


@triton.jit
def _relative(scores, positive_sums, counts, TINY: tl.constexpr):
    mean = tl.sum(positive_sums, 0) / tl.maximum(tl.sum(counts, 0), 1.0)
    return tl.where(mean < TINY, 1.0, _at_least(scores, 0.0) / _at_least(mean, TINY))


@triton.jit(do_not_specialize=[7, 8])
def batch_weights_kernel(
    token_npmi, sentence_npmi, tallies, target_mask, weights, c, cap, sentences, length,
    C_ON_DEVICE: tl.constexpr, TOKEN: tl.constexpr, SENTENCE: tl.constexpr,
    TINY: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Every program takes the batch's two means for itself, in the same order, then weighs its tokens."""
    lanes = tl.arange(0, BLOCK)
    token_sums = tl.zeros([BLOCK], tl.float32)
    token_counts = tl.zeros([BLOCK], tl.float32)
    sentence_sums = tl.zeros([BLOCK], tl.float32)
    sentence_counts = tl.zeros([BLOCK], tl.float32)
    for first_row in range(0, sentences, BLOCK):
        rows = first_row + lanes
        count = tl.load(tallies + 2 * rows + 1, mask=rows < sentences, other=0)
        token_sums += tl.load(tallies + 2 * rows, mask=rows < sentences, other=0)
        token_counts += count
        sentence_sums += _at_least(tl.load(sentence_npmi + rows, mask=rows < sentences, other=0), 0.0)
        sentence_counts += (count > 0).to(tl.float32)

    share = tl.load(c) if C_ON_DEVICE else c
    for first in range(tl.program_id(0) * BLOCK, sentences * length, tl.num_programs(0) * BLOCK):
        tokens = first + lanes
        inside = tokens < sentences * length
        product = tl.full([BLOCK], 1.0, tl.float32)
        if TOKEN:
            scores = tl.load(token_npmi + tokens, mask=inside, other=0)
            product *= _relative(scores, token_sums, token_counts, TINY)
        if SENTENCE:
            scores = tl.load(sentence_npmi + tokens // length, mask=inside, other=0)
            product *= _relative(scores, sentence_sums, sentence_counts, TINY)
        real = tl.load(target_mask + tokens, mask=inside, other=0) != 0
        tl.store(
            weights + tokens, tl.where(real, 1 - share + share * _at_most(product, cap), 0.0), mask=inside
        )


def weights_from_logprobs(
    tm: Tensor,
    tlm: Tensor,
    slm: Tensor,
    target_mask: Tensor,
    source_mask: Tensor,
    c: float | Tensor,
    cap: float,
    levels: Collection[str],
) -> NpmiWeights:
    sentences, length = tm.shape
    tm, tlm, slm, target_mask, source_mask = (
        x.contiguous() for x in (tm, tlm, slm, target_mask, source_mask)
    )
    token_npmi = torch.empty_like(tm, dtype=torch.float32)
    weights, guarded = torch.empty_like(token_npmi), torch.empty_like(target_mask)
    sentence_npmi, tallies = token_npmi.new_empty(sentences), token_npmi.new_empty(sentences, 2)
    launch(
        sentence_scores_kernel, (sentences,),
        tm, tlm, slm, target_mask, source_mask, token_npmi, sentence_npmi, guarded, tallies,
        length, slm.shape[1], TINY=TINY, BLOCK=SENTENCE_BLOCK, num_warps=1,
    )  # fmt: skip
    launch(
        batch_weights_kernel, (min(blocks(tm.numel(), BATCH_BLOCK), MOST_PROGRAMS),),
        token_npmi, sentence_npmi, tallies, target_mask, weights,
        c if isinstance(c, Tensor) else float(c), float(cap), sentences, length,
        C_ON_DEVICE=isinstance(c, Tensor), TOKEN="token" in levels, SENTENCE="sentence" in levels,
        TINY=TINY, BLOCK=BATCH_BLOCK, num_warps=4,
    )  # fmt: skip
    return NpmiWeights(weights, token_npmi, sentence_npmi, guarded)
