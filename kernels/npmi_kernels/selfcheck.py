"""A small batch through every kernel of a back end, compared with the reference on the CPU in float64."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor

from npmi_kernels import reference
from npmi_kernels.fused import fused_cross_entropy
from npmi_kernels.results import TokenScores

PAD, SIZE, SMOOTHING = 1, 256, 0.1
TOLERANCES = {torch.float32: 3e-3, torch.float16: 1e-2, torch.bfloat16: 3e-2}  # float32 products may be TF32


class Extent(NamedTuple):
    vocabulary: int
    length: int  # of a sentence
    rows: int  # of the head


# On a GPU every loop and tile is entered more than once. The interpreter would take a minute over that.
ON_GPU, IN_INTERPRETER = Extent(8299, 140, 150), Extent(203, 4, 19)


def check_against_reference(ops: ModuleType, device: torch.device) -> None:
    """Raises if a result is wrong. Leaves the global random state alone, and ignores no_grad and autocast."""
    random = torch.Generator().manual_seed(0)
    extent = ON_GPU if device.type == "cuda" else IN_INTERPRETER
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
        _check_weights(ops, device, random, extent)
        for dtype, make_inputs in _head_cases(device):
            inputs = [tensor.to(dtype) for tensor in make_inputs(random, extent)]
            _check_head(ops, device, random, inputs)


def _head_cases(device: torch.device) -> list[tuple[torch.dtype, Callable[..., list[Tensor]]]]:
    if device.type != "cuda":
        return [(torch.float32, _ordinary), (torch.bfloat16, _straddling)]
    if torch.cuda.get_device_capability(device) < (8, 0):
        return [(torch.float32, _ordinary), (torch.float16, _ordinary)]
    return [*((dtype, _ordinary) for dtype in TOLERANCES), (torch.bfloat16, _straddling)]


def _ordinary(random: torch.Generator, extent: Extent) -> list[Tensor]:
    """Hidden states, weight and bias."""
    shapes = (extent.rows, SIZE), (extent.vocabulary, SIZE), (extent.vocabulary,)
    return [0.3 * torch.randn(shape, generator=random) for shape in shapes]


def _straddling(random: torch.Generator, extent: Extent) -> list[Tensor]:
    """Each row's last logit is above +44.4 or -44.4, where the bfloat16 head changes its shift; the rest below."""
    hidden, weight, bias = (tensor / 6 for tensor in _ordinary(random, extent))
    hidden[0::2, 0], hidden[1::2, 0], weight[:, 0] = 44.25, -44.25, 1
    bias[:-1], bias[-1] = -0.5, 0.5
    return [hidden, weight, bias]


def _check_weights(ops: ModuleType, device: torch.device, random: torch.Generator, extent: Extent) -> None:
    logits = 3 * torch.randn(3, 2, extent.length, extent.vocabulary, generator=random)  # three models
    ids = torch.randint(2, extent.vocabulary, (2, extent.length), generator=random)
    ids[1, 2:] = PAD

    def run(ops: ModuleType, logits: Tensor, ids: Tensor) -> Sequence[Tensor]:
        logprobs = [ops.gold_logprobs(model, ids, PAD) for model in logits]
        c = torch.tensor(0.6, device=ids.device)  # as training passes it
        scores = ops.weights_from_logprobs(*logprobs, ids != PAD, ids != PAD, c, 10.0, ("token", "sentence"))
        return scores.weights, scores.token_npmi, scores.sentence_npmi

    expected = run(reference, logits.double(), ids)
    _compare("npmi_weights", run(ops, logits.to(device), ids.to(device)), expected, 1e-3)


def _check_head(ops: ModuleType, device: torch.device, random: torch.Generator, inputs: list[Tensor]) -> None:
    rows, vocabulary, dtype = len(inputs[0]), len(inputs[1]), inputs[0].dtype
    target = torch.randint(vocabulary, (rows,), generator=random).index_fill(0, torch.tensor(3), PAD)
    upstream = torch.rand(rows, generator=random)

    def results(scores: TokenScores, leaves: Sequence[Tensor]) -> Sequence[Tensor]:
        return *scores[:2], *torch.autograd.grad(scores.loss, leaves, upstream.to(scores.loss))

    hidden, weight, bias = leaves = [tensor.double().requires_grad_() for tensor in inputs]
    expected = results(reference.linear_cross_entropy(hidden, weight, bias, target, PAD, SMOOTHING), leaves)
    hidden, weight, bias = leaves = [tensor.to(device).requires_grad_() for tensor in inputs]
    for low_memory in (False, True) if vocabulary == ON_GPU.vocabulary else (False,):
        scores = fused_cross_entropy(
            ops.head_for(dtype),
            hidden,
            weight,
            bias,
            target.to(device),
            dtype=dtype,
            pad_id=PAD,
            smoothing=SMOOTHING,
            low_memory=low_memory,
        )
        _compare(f"linear_cross_entropy in {dtype}", results(scores, leaves), expected, TOLERANCES[dtype])


def _compare(what: str, actual: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float) -> None:
    for ours, exact in zip(actual, expected, strict=True):
        ours, exact = ours.detach().cpu().double(), exact.detach().double()
        error, size = float((ours - exact).norm()), float(exact.norm())
        if not error <= tolerance * size:
            raise ArithmeticError(
                f"{what} is off the reference by {error:.3g} in a result of norm {size:.3g}"
            )
