"""A batch once the three models have read it: all that objectives and the quality score see."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class ScoredBatch:
    """One micro-batch, with each model's float32 log-probabilities of the gold tokens (0 on padding).

    Both sides end in EOS and have no BOS. A row may be all padding. A language model that the
    objective did not ask for gives zeros.
    """

    source: Tensor  # [B, S] ids
    target: Tensor  # [B, T] ids
    source_mask: Tensor  # [B, S] True on real tokens
    target_mask: Tensor  # [B, T]
    tm: Tensor  # [B, T] log p(y_j | x, y_<j); the only one that carries gradient
    target_lm: Tensor  # [B, T] log p(y_j | y_<j)
    source_lm: Tensor  # [B, S] log p(x_i | x_<i)
    line: Tensor  # [B] line number in the pair's corpus, from 1; 0 for a padding row
    step: Tensor  # [] optimiser step, from 1
    c: Tensor  # [] the schedule's share of weighted loss at this step
