"""Autograd for the fused head, and its low-memory mode. The back ends supply the arithmetic."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from npmi_kernels.layer import Gradients, Head, OutputLayer, row_chunks
from npmi_kernels.results import TokenScores

# Logits held at once when no [N, V] buffer is kept. A GPU needs larger pieces to stay busy.
CHUNK_ELEMENTS = {"cpu": 2**23, "gpu": 2**25}


class FusedHead(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        target: Tensor,
        head: Head,
        layer: OutputLayer,  # `weight` and `bias` again, cast and outside autograd
        keep: bool,
    ) -> tuple[Tensor, ...]:
        hidden = hidden.to(layer.weight.dtype).contiguous()
        if keep:
            scores, ctx.buffers = head.forward(layer, hidden, target, True)
        else:
            scores, ctx.buffers = _score_in_chunks(head, layer, hidden, target), None
        ctx.head = head
        ctx.settings = {"gradient_dtype": weight.dtype, "pad_id": layer.pad_id, "smoothing": layer.smoothing}
        ctx.save_for_backward(hidden, layer.weight, layer.bias, target)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(scores.correct)
        return tuple(scores)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_logprob: Tensor | None, d_loss: Tensor | None, _: None) -> tuple[Any, ...]:
        hidden, weight, bias, target = ctx.saved_tensors
        layer = OutputLayer(weight=weight, bias=bias, **ctx.settings)
        # logprob = -loss + smoothing * (gold logit - mean logit), so one pass serves both outputs.
        upstream = torch.zeros_like(target, dtype=torch.float32) if d_loss is None else d_loss.contiguous()
        if d_logprob is not None:
            upstream = upstream - d_logprob
        # Backward may overwrite the buffers, so a second one (retain_graph) computes them again.
        buffers, ctx.buffers = ctx.buffers, None
        with torch.autocast(hidden.device.type, enabled=False):
            if buffers is None:
                gradients = _differentiate_in_chunks(ctx.head, layer, hidden, target, upstream)
            else:
                gradients = ctx.head.backward(layer, hidden, target, buffers, upstream)
            del buffers
            if d_logprob is not None and layer.smoothing:
                gradients = _add_gold_minus_mean(
                    gradients, layer, hidden, target, layer.smoothing * d_logprob
                )
        return *gradients, None, None, None, None


def _chunks(layer: OutputLayer, hidden: Tensor) -> list[slice]:
    elements = CHUNK_ELEMENTS["cpu" if hidden.is_cpu else "gpu"]
    return list(
        row_chunks(len(hidden), len(layer.weight), elements=elements, multiple=16)
    )  # keeps slices aligned


def _score_in_chunks(head: Head, layer: OutputLayer, hidden: Tensor, target: Tensor) -> TokenScores:
    parts = [head.forward(layer, hidden[rows], target[rows], False)[0] for rows in _chunks(layer, hidden)]
    return TokenScores(*map(torch.cat, zip(*parts, strict=True)))


def _differentiate_in_chunks(
    head: Head, layer: OutputLayer, hidden: Tensor, target: Tensor, upstream: Tensor
) -> Gradients:
    d_hidden = torch.empty_like(hidden)
    d_weight = torch.zeros_like(layer.weight, dtype=torch.float32)
    d_bias = None if layer.bias is None else torch.zeros_like(layer.bias, dtype=torch.float32)
    for rows in _chunks(layer, hidden):
        buffers = head.forward(layer, hidden[rows], target[rows], True)[1]
        part = head.backward(layer, hidden[rows], target[rows], buffers, upstream[rows])
        d_hidden[rows] = part.hidden
        d_weight += part.weight
        if d_bias is not None and part.bias is not None:
            d_bias += part.bias
        del buffers, part  # before the next chunk allocates its own
    return Gradients(d_hidden, d_weight, d_bias)


def _add_gold_minus_mean(
    gradients: Gradients, layer: OutputLayer, hidden: Tensor, target: Tensor, upstream: Tensor
) -> Gradients:
    """Add the gradients of sum(upstream * (gold logit - mean logit)), which need no [N, V] matrix."""
    real = target != layer.pad_id
    gold, upstream = target.where(real, 0), upstream.where(real, 0)

    def spread(total: Tensor, rows: Tensor) -> Tensor:
        return (total - rows.sum(0, keepdim=True) / len(total)).index_add_(0, gold, rows)

    direction = layer.weight[gold] - layer.weight.mean(0, keepdim=True, dtype=torch.float32)
    return Gradients(
        gradients.hidden + upstream[:, None] * direction,
        spread(gradients.weight, upstream[:, None] * hidden),
        None if gradients.bias is None else spread(gradients.bias, upstream),
    )


def fused_cross_entropy(
    head: Head,
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    target: Tensor,
    *,
    dtype: torch.dtype,
    pad_id: int,
    smoothing: float,
    low_memory: bool,
) -> TokenScores:
    """Run `head` under autograd, with its matrix products in `dtype`."""
    layer = OutputLayer(
        weight=weight.detach().to(dtype).contiguous(),
        bias=None if bias is None else bias.detach().contiguous(),
        gradient_dtype=weight.dtype,
        pad_id=pad_id,
        smoothing=float(smoothing),
    )
    learns = hidden.requires_grad or weight.requires_grad or (bias is not None and bias.requires_grad)
    keep = learns and torch.is_grad_enabled() and not low_memory
    with torch.autocast(hidden.device.type, enabled=False):
        return TokenScores(*FusedHead.apply(hidden, weight, bias, target.contiguous(), head, layer, keep))
