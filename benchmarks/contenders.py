"""Every way to compute the weighted head: ours, and the peers'. Each maps the inputs to losses [N]."""

import functools
from collections.abc import Callable

import pytest
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.workloads import PAD, SMOOTHING, HeadInputs
from npmi_kernels import linear_cross_entropy, reference

Losses = Callable[[HeadInputs], Tensor]


def ours(backend: str, low_memory: bool = False) -> Losses:
    options = {"label_smoothing": SMOOTHING, "backend": backend, "low_memory": low_memory}
    return lambda inputs: linear_cross_entropy(*inputs.leaves, inputs.target, **options).loss


@functools.cache
def compiled_reference() -> Callable:
    return torch.compile(reference.linear_cross_entropy, dynamic=False)


def compiled(inputs: HeadInputs) -> Tensor:
    return compiled_reference()(*inputs.leaves, inputs.target, PAD, SMOOTHING).loss


def _torch_loss(hidden: Tensor, weight: Tensor, bias: Tensor, target: Tensor) -> Tensor:
    logits = functional.linear(hidden, weight, bias).float()
    return functional.cross_entropy(logits, target, label_smoothing=SMOOTHING, reduction="none")


@functools.cache
def _compiled_torch_loss() -> Callable:
    return torch.compile(_torch_loss, dynamic=False)


def compiled_loss_only(inputs: HeadInputs) -> Tensor:
    return _compiled_torch_loss()(*inputs.leaves, inputs.target)


def liger(inputs: HeadInputs) -> Tensor:
    peer = pytest.importorskip("liger_kernel.transformers.functional")
    logits = functional.linear(*inputs.leaves)
    options = {"label_smoothing": SMOOTHING, "reduction": "none", "in_place": True}
    return peer.liger_cross_entropy(logits, inputs.target, **options)


def liger_fused(chunks: int) -> Losses:
    def losses(inputs: HeadInputs) -> Tensor:
        peer = pytest.importorskip("liger_kernel.transformers.functional")
        vocabulary, size = inputs.weight.shape
        return peer.liger_fused_linear_cross_entropy(
            inputs.hidden,
            inputs.weight,
            inputs.target,
            inputs.bias,
            label_smoothing=SMOOTHING,
            reduction="none",
            chunk_mem_const=-(-vocabulary // (size * chunks)),
        )

    return losses


def cut_cross_entropy(inputs: HeadInputs) -> Tensor:
    """Its release on PyPI has neither bias nor smoothing, so it does less work than the others."""
    peer = pytest.importorskip("cut_cross_entropy")
    return peer.linear_cross_entropy(
        inputs.hidden, inputs.weight, inputs.target, reduction="none", filter_eps=None
    )


HEADS: dict[str, Losses] = {
    "reference": ours("reference"),
    "torch": ours("torch"),
    "torch, low memory": ours("torch", low_memory=True),
    "torch.compile": compiled,
    "torch.compile, loss only": compiled_loss_only,
    "triton": ours("triton"),
    "triton, low memory": ours("triton", low_memory=True),
    "triton, CUDA graph": ours("triton"),
    "Liger": liger,
    "Liger fused, 1 chunk": liger_fused(1),
    "Liger fused, 4 chunks": liger_fused(4),
    "Cut Cross Entropy": cut_cross_entropy,
}
