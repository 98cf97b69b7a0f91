"""Both operations in plain torch: the definition that the fast back ends are tested against."""

from collections.abc import Collection

import torch
from torch import Tensor
from torch.nn import functional

from npmi_kernels.results import NpmiWeights, TokenScores

TINY = 1e-6  # the smallest denominator, and the smallest mean that scores are divided by


def widen(values: Tensor) -> Tensor:
    """Half precision becomes float32; float64 stays, so that tests can ask for the exact answer."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def gold_logprobs(logits: Tensor, gold: Tensor, pad_id: int) -> Tensor:
    """[B, T, V] logits and [B, T] ids give [B, T] log-probabilities."""
    padding = gold == pad_id
    logprobs = widen(logits).log_softmax(-1)
    return logprobs.gather(-1, gold.masked_fill(padding, 0)[..., None])[..., 0].masked_fill(padding, 0)


def weights_from_logprobs(
    tm: Tensor,  # [B, T] log p(y_j | x, y_<j)
    tlm: Tensor,  # [B, T] log p(y_j | y_<j)
    slm: Tensor,  # [B, S] log p(x_i | x_<i)
    target_mask: Tensor,
    source_mask: Tensor,
    c: float | Tensor,
    cap: float,
    levels: Collection[str],
) -> NpmiWeights:
    tm = widen(tm).where(target_mask, 0)
    q = tm - widen(tlm).where(target_mask, 0)  # [B, T] pointwise mutual information of x and y_j
    log_px = widen(slm).where(source_mask, 0).sum(1)  # [B]

    # log p(x | y_<j) by Bayes' rule. Three separately trained models can make it positive: hence the guards.
    log_px_given_prefix = log_px[:, None] + q.cumsum(1) - q
    surprisal = -(tm + log_px_given_prefix.clamp(max=0))
    ratio = q / surprisal.clamp(min=TINY)
    token = ratio.clamp(max=1)
    guarded = ((log_px_given_prefix > 0) | (surprisal < TINY) | (ratio > 1)) & (q != 0)
    sentence = (q.sum(1) / (-(tm.sum(1) + log_px)).clamp(min=TINY)).clamp(max=1)

    product = torch.ones_like(token)
    if "token" in levels:
        product = product * _relative(token, count=target_mask.sum())
    if "sentence" in levels:
        product = product * _relative(sentence, count=target_mask.any(1).sum())[:, None]
    weights = (1 - c) + c * product.clamp(max=cap)
    return NpmiWeights(weights.where(target_mask, 0), token, sentence, guarded)


def _relative(scores: Tensor, count: Tensor) -> Tensor:
    """The positive part over its mean; all ones if next to nothing is positive."""
    positive = scores.relu()
    mean = positive.sum() / count.clamp(min=1)
    return torch.where(mean < TINY, 1, positive / mean)


def linear_cross_entropy(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, target: Tensor, pad_id: int, smoothing: float
) -> TokenScores:
    real = target != pad_id
    logprobs = widen(functional.linear(hidden, weight, bias)).log_softmax(-1)  # [N, V]
    gold = logprobs.gather(1, target.where(real, 0)[:, None])[:, 0]
    loss = -(1 - smoothing) * gold - smoothing * logprobs.mean(1) if smoothing else -gold
    correct = gold >= logprobs.detach().amax(1)
    return TokenScores(gold.where(real, 0), loss.where(real, 0), correct & real)
