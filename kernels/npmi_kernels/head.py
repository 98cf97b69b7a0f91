"""The output layer and its label-smoothed cross-entropy as one operation."""

import torch
from torch import Tensor

from npmi_kernels import reference
from npmi_kernels.backends import operations, resolve_backend
from npmi_kernels.fused import fused_cross_entropy
from npmi_kernels.results import TokenScores

DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def linear_cross_entropy(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    target: Tensor,
    *,
    pad_id: int = 1,
    label_smoothing: float = 0.0,
    low_memory: bool = False,
    backend: str = "auto",
) -> TokenScores:
    """Score the targets [N] under the logits `hidden @ weight.T + bias`, from [N, d], [V, d] and [V].

    Weigh the tokens afterwards, as in `(weights * scores.loss).sum().backward()`: that costs no further pass
    over the logits. One [N, V] buffer lives from forward to backward; with `low_memory` none does, at the
    price of a fourth matrix product. Autocast is followed as `torch.nn.Linear` follows it.
    """
    _check_arguments(hidden, weight, bias, target, label_smoothing)
    dtype = None if backend == "reference" else _product_dtype(hidden, weight)
    backend = resolve_backend(backend, hidden.device, dtype)
    target = target.long()
    if dtype is None or not len(target):
        return reference.linear_cross_entropy(hidden, weight, bias, target, pad_id, label_smoothing)

    # On a GPU, counting the padding would make the host wait, so there it is the caller's to leave out.
    if backend == "torch" and hidden.is_cpu and not (real := target != pad_id).all():
        packed = linear_cross_entropy(
            hidden[real],
            weight,
            bias,
            target[real],
            pad_id=pad_id,
            label_smoothing=label_smoothing,
            low_memory=low_memory,
            backend=backend,
        )
        return TokenScores(*(values.new_zeros(len(target)).masked_scatter(real, values) for values in packed))

    return fused_cross_entropy(
        operations(backend).head_for(dtype),
        hidden,
        weight,
        bias,
        target,
        dtype=dtype,
        pad_id=pad_id,
        smoothing=label_smoothing,
        low_memory=low_memory,
    )


def _check_arguments(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, target: Tensor, label_smoothing: float
) -> None:
    if hidden.dim() != 2 or weight.dim() != 2 or hidden.shape[1] != weight.shape[1]:
        shapes = f"{list(hidden.shape)} and {list(weight.shape)}"
        raise ValueError(f"hidden and weight must be [N, d] and [V, d], not {shapes}")
    if target.shape != hidden.shape[:1] or target.is_floating_point():
        raise ValueError(f"target must be {len(hidden)} integer ids, not {list(target.shape)} {target.dtype}")
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(f"bias must be [{len(weight)}], not {list(bias.shape)}")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {label_smoothing}")


def _product_dtype(hidden: Tensor, weight: Tensor) -> torch.dtype:
    if autocast := _autocast_dtype(hidden):
        return autocast
    if hidden.dtype != weight.dtype or hidden.dtype not in DTYPES:
        raise ValueError(
            "outside autocast, hidden and weight must both be float32, float16 or bfloat16, "
            f"not {hidden.dtype} and {weight.dtype}"
        )
    return hidden.dtype


def _autocast_dtype(hidden: Tensor) -> torch.dtype | None:
    if hasattr(torch, "get_autocast_dtype"):
        device = hidden.device.type
        return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
    if hidden.is_cpu:  # torch 2.2 has one pair of functions for each device
        return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None
    return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None
