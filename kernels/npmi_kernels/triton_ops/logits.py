"""The float32 and float16 head. Forward keeps the logits, and backward overwrites them with their gradient.

With smoothing e and upstream weights w, that gradient is w * (softmax - (1 - e) * onehot - e / V). It is
rounded only after w, and so the loss scale, has been applied. cuBLAS does the three matrix products.
"""

# Triton would read annotations on a kernel as the types to compile it for.
# mypy: allow-untyped-defs

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional

from npmi_kernels.layer import Gradients, OutputLayer, Saved
from npmi_kernels.results import TokenScores
from npmi_kernels.triton_ops.launching import blocks, launch, pad_vocabulary
from npmi_kernels.triton_ops.rows import SCAN, load_gold, scan_row

GRADIENT = {"ROWS": 64, "ROWS_AT_ONCE": 8, "COLUMNS": 512, "num_warps": 4}


@triton.jit
def score_logits_kernel(
    logits, target, logprobs, losses, correct, log_totals, width, vocabulary, pad_id, smoothing,
    SMOOTH: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """One program for each token. Padding reads no logits."""
    token = tl.program_id(0).to(tl.int64)
    gold = tl.load(target + token)
    logprob = tl.zeros([], tl.float32)
    loss = tl.zeros([], tl.float32)
    lead = tl.full([], -1.0, tl.float32)  # of the gold logit over the peak
    if gold != pad_id:
        gold_logit = load_gold(logits + token * width, 1, gold, vocabulary)
        peak, log_total, logit_sum = scan_row(logits, token * width, 1, vocabulary, True, BLOCK)
        lead = gold_logit - peak
        logprob = lead - log_total
        loss = -logprob
        if SMOOTH:
            loss += smoothing * (gold_logit - logit_sum / vocabulary)
        tl.store(log_totals + token, peak + log_total)
    tl.store(logprobs + token, logprob)
    tl.store(losses + token, loss)
    tl.store(correct + token, lead >= 0)


@triton.jit(do_not_specialize=[5])
def logit_gradients_kernel(
    logits, target, log_totals, upstream, column_sums, tokens, width, vocabulary, pad_id, smoothing,
    ROWS: tl.constexpr, ROWS_AT_ONCE: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """One program for each tile. Its column sums are its share of the bias's gradient."""
    tiles_across = tl.cdiv(width, COLUMNS)
    band = (tl.program_id(0) // tiles_across).to(tl.int64)
    columns = tl.program_id(0) % tiles_across * COLUMNS + tl.arange(0, COLUMNS)
    sums = tl.zeros([ROWS_AT_ONCE, COLUMNS], tl.float32)
    for first in range(0, ROWS, ROWS_AT_ONCE):
        rows = band * ROWS + first + tl.arange(0, ROWS_AT_ONCE)[:, None]
        gold = tl.load(target + rows, mask=rows < tokens, other=0)
        real = (rows < tokens) & (gold != pad_id)
        tile = logits + rows * width + columns[None, :]
        inside = (rows < tokens) & (columns[None, :] < width)
        values = tl.load(tile, mask=inside, other=0).to(tl.float32)
        softmax = tl.exp(values - tl.load(log_totals + rows, mask=real, other=0))
        wanted = tl.where(columns[None, :] == gold.to(tl.int32), 1 - smoothing, 0.0) + smoothing / vocabulary
        gradient = tl.load(upstream + rows, mask=real, other=0) * (softmax - wanted)
        gradient = tl.where(real & (columns[None, :] < vocabulary), gradient, 0.0)
        tl.store(tile, gradient, mask=inside)
        sums += gradient
    tl.store(column_sums + band * width + columns, tl.sum(sums, 0), mask=columns < width)


def forward(layer: OutputLayer, hidden: Tensor, target: Tensor, keep: bool) -> tuple[TokenScores, Saved]:
    weight = pad_vocabulary(layer.weight)
    logits = functional.linear(
        hidden, weight, None if layer.bias is None else pad_vocabulary(layer.bias.to(weight))
    )
    logprob, loss, log_totals = (torch.empty_like(target, dtype=torch.float32) for _ in range(3))
    correct = torch.empty_like(target, dtype=torch.bool)
    launch(
        score_logits_kernel, (len(target),),
        logits, target, logprob, loss, correct, log_totals, len(weight), len(layer.weight),
        layer.pad_id, layer.smoothing, SMOOTH=layer.smoothing > 0, **SCAN,
    )  # fmt: skip
    return TokenScores(logprob, loss, correct), (logits, log_totals, weight)


def backward(layer: OutputLayer, hidden: Tensor, target: Tensor, saved: Saved, upstream: Tensor) -> Gradients:
    logits, log_totals, weight = saved
    (tokens, width), vocabulary = logits.shape, len(layer.weight)
    column_sums = log_totals.new_empty(blocks(tokens, GRADIENT["ROWS"]), width)
    launch(
        logit_gradients_kernel, (len(column_sums) * blocks(width, GRADIENT["COLUMNS"]),),
        logits, target, log_totals, upstream, column_sums, tokens, width, vocabulary,
        layer.pad_id, layer.smoothing, **GRADIENT,
    )  # fmt: skip
    d_bias = None if layer.bias is None else column_sums.sum(0)[:vocabulary]
    return Gradients(logits @ weight, (logits.T @ hidden)[:vocabulary], d_bias)
