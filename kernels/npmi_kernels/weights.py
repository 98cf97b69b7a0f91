"""NPMI weights from the logits, or the gold log-probabilities, of three models."""

import math
from collections.abc import Collection
from types import ModuleType

import torch
from torch import Tensor

from npmi_kernels.backends import operations, resolve_backend
from npmi_kernels.results import NpmiWeights

LEVELS = ("token", "sentence")


def npmi_weights(
    tm_logits: Tensor,
    tlm_logits: Tensor,
    slm_logits: Tensor,
    target: Tensor,
    source: Tensor,
    pad_id: int = 1,
    c: float | Tensor = 0.6,
    cap: float | None = 10.0,
    levels: Collection[str] = LEVELS,
    backend: str = "auto",
) -> NpmiWeights:
    """Weigh each target token by how much the source explains it.

    The logits are those of the translation model [B, T, Vt], the target language model [B, T, Vt] and the
    source language model [B, S, Vs]; `target` [B, T] and `source` [B, S] are the ids that they predict.
    The other arguments are those of `npmi_weights_from_logprobs`.
    """
    scored = {
        "tm_logits": (tm_logits, target),
        "tlm_logits": (tlm_logits, target),
        "slm_logits": (slm_logits, source),
    }
    for name, (logits, ids) in scored.items():
        if logits.dim() != 3 or logits.shape[:2] != ids.shape:
            raise ValueError(f"{name} is {list(logits.shape)}, but its gold ids are {list(ids.shape)}")
    ops = operations(resolve_backend(backend, tm_logits.device))
    tm, tlm, slm = (ops.gold_logprobs(logits.detach(), ids.long(), pad_id) for logits, ids in scored.values())
    return _weights(ops, tm, tlm, slm, target != pad_id, source != pad_id, c, cap, levels)


def npmi_weights_from_logprobs(
    tm: Tensor,
    tlm: Tensor,
    slm: Tensor,
    target_mask: Tensor,
    source_mask: Tensor,
    *,
    c: float | Tensor,
    cap: float | None = 10.0,
    levels: Collection[str] = LEVELS,
    backend: str = "auto",
) -> NpmiWeights:
    """The same from gold-token log-probabilities, [B, T], [B, T] and [B, S]; the masks are True on tokens.

    A weight is (1 - c) + c * min(relative token score * relative sentence score, cap). A `cap` of 0 or None
    means no cap, and a level missing from `levels` counts as 1. Give `c` as a one-element tensor on the
    device to change it between replays of a CUDA graph.
    """
    ops = operations(resolve_backend(backend, tm.device))
    tm, tlm, slm = tm.detach(), tlm.detach(), slm.detach()
    return _weights(ops, tm, tlm, slm, target_mask.bool(), source_mask.bool(), c, cap, levels)


def _weights(
    ops: ModuleType,
    tm: Tensor,
    tlm: Tensor,
    slm: Tensor,
    target_mask: Tensor,
    source_mask: Tensor,
    c: float | Tensor,
    cap: float | None,
    levels: Collection[str],
) -> NpmiWeights:
    if tm.dim() != 2 or not tm.shape == tlm.shape == target_mask.shape:
        shapes = [list(tensor.shape) for tensor in (tm, tlm, target_mask)]
        raise ValueError(f"tm, tlm and target_mask must all be [B, T], not {shapes}")
    if slm.dim() != 2 or slm.shape != source_mask.shape or len(slm) != len(tm):
        shapes = [list(slm.shape), list(source_mask.shape)]
        raise ValueError(f"slm and source_mask must both be [B, S] with B = {len(tm)}, not {shapes}")
    if not set(levels) <= set(LEVELS):
        raise ValueError(f"levels must be a collection of {LEVELS}, not {levels!r}")
    if cap is not None and cap < 0:
        raise ValueError(f"cap must not be negative, not {cap}")
    if isinstance(c, Tensor):
        c = c.detach().to(tm.device, torch.float32).reshape(())
    elif not 0 <= c <= 1:
        raise ValueError(f"c must be between 0 and 1, not {c}")
    return ops.weights_from_logprobs(tm, tlm, slm, target_mask, source_mask, c, cap or math.inf, levels)
