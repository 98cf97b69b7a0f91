"""What the two operations return, whichever back end computes them."""

from typing import NamedTuple

from torch import Tensor


class NpmiWeights(NamedTuple):
    """Float32, detached, and 0 (or False) on padding."""

    weights: Tensor  # [B, T]
    token_npmi: Tensor  # [B, T]
    sentence_npmi: Tensor  # [B]
    guarded: Tensor  # [B, T] bool: a guard changed this token's score


class TokenScores(NamedTuple):
    """Float32, and 0 (or False) on padding."""

    logprob: Tensor  # [N] of the gold token, without smoothing; differentiable
    loss: Tensor  # [N] label-smoothed cross-entropy; differentiable
    correct: Tensor  # [N] bool: no token scores higher than the gold one
