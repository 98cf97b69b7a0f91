"""The weighted head, forward and backward, beside its peers and its three bare matrix products."""

from dataclasses import replace

import pytest
import torch

from benchmarks import measure
from benchmarks.contenders import HEADS
from benchmarks.workloads import IWSLT, ON_GPU, SMALL, SMOOTHING, WMT, head_inputs
from npmi_kernels import linear_cross_entropy, products

BARE = "three matmuls"
if ON_GPU:
    FAST = "triton"
    ROWS = [(shape, name) for shape in (IWSLT, WMT) for name in (BARE, *HEADS) if name != "torch, low memory"]
    OTHERS = [*IWSLT.tenfold(), replace(IWSLT, vocabulary=10_007), replace(IWSLT, dtype=torch.float32)]
    OTHERS += [replace(shape, dtype=torch.float16) for shape in (IWSLT, WMT)]
else:
    FAST = "torch"
    NAMES = BARE, "torch", "reference", "torch, low memory", "torch.compile"
    ROWS = [(shape, name) for shape in (SMALL, IWSLT) for name in NAMES]
    OTHERS = SMALL.tenfold()
ROWS += [
    (shape, name) for shape in OTHERS for name in (BARE, FAST, "reference") if ON_GPU or name != "reference"
]


def three_matmuls(inputs):
    """By the fastest library here, and into buffers that exist already where it allows that."""
    hidden, weight = inputs.hidden.detach(), inputs.weight.detach()
    logits, d_hidden, d_weight = hidden @ weight.T, torch.empty_like(hidden), torch.empty_like(weight)

    def work():
        torch.mm(hidden, weight.T, out=logits)
        torch.mm(logits, weight, out=d_hidden)
        torch.mm(logits.T, hidden, out=d_weight)

    def by_onednn():
        products.matmul(hidden, weight.T, out=logits)
        products.matmul(logits, weight)
        products.transposed_matmul(hidden, logits)

    return by_onednn if products.goes_to_onednn(hidden) else work


def expected_results(inputs, plain):
    """From the reference in float32, a few rows at a time. `plain` leaves out bias and smoothing."""
    hidden, weight, bias = (leaf.detach().float().requires_grad_() for leaf in inputs.leaves)
    losses = []
    for rows in torch.arange(len(hidden), device=hidden.device).split(2**26 // len(weight)):
        layer = hidden[rows], weight, None if plain else bias
        smoothing = 0 if plain else SMOOTHING
        loss = linear_cross_entropy(
            *layer, inputs.target[rows], label_smoothing=smoothing, backend="reference"
        ).loss
        loss.backward(inputs.token_weights[rows])
        losses.append(loss.detach())
    return torch.cat(losses), hidden.grad, weight.grad, bias.grad


@pytest.mark.parametrize(("shape", "name"), ROWS, ids=str)
def test_head(record, shape, sized, name):
    inputs = head_inputs(sized)

    def step(contender=name):
        losses = HEADS[contender](inputs)
        upstream = inputs.token_weights.to(losses.dtype)
        return losses.detach(), *torch.autograd.grad(losses, inputs.leaves, upstream, allow_unused=True)

    if name == BARE:
        work = three_matmuls(inputs)
    else:
        work = measure.as_graph(step) if "graph" in name else step
        tolerance = 1e-4 if sized.dtype == torch.float32 else 0.03
        for ours, exact in zip(work(), expected_results(inputs, name == "Cut Cross Entropy"), strict=True):
            assert exact is None or (ours - exact).norm() < tolerance * exact.norm()

    operations = 6 * sized.tokens * sized.vocabulary * sized.size
    floor = None if ON_GPU and sized.dtype == torch.float32 else lambda: operations / measure.matmul_rate()
    in_turns = {}
    if name == FAST and not ON_GPU:
        if shape == SMALL:
            in_turns["speed_up"] = measure.paired_ratio(work, lambda: step("reference"), pairs=31)
        if shape == IWSLT:
            in_turns["cost"] = 1 / measure.paired_ratio(work, three_matmuls(inputs), pairs=15)
    record(work, operation="head", shape=str(sized), contender=name, floor_seconds=floor, **in_turns)
