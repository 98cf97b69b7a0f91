"""Muon (Jordan et al., 2024): momentum, made orthogonal, as the update of each linear layer.

Torch's own needs 2.9, takes one matrix at a time, and multiplies in bfloat16, which most processors emulate.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
WEIGHT_DECAY = 0.1

_POLYNOMIAL = 3.4445, -4.7750, 2.0315  # Jordan's, which lifts small singular values fastest
_ITERATIONS = 5
_ADAM_RMS = 0.2  # of a typical Adam update, so that both take one rate (Liu et al., 2025)


def orthogonalised(matrices: Tensor) -> Tensor:
    """[K, m, n] with m <= n. The singular vectors stay, and the singular values come near 1."""
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    a, b, c = _POLYNOMIAL
    for _ in range(_ITERATIONS):
        gram = x @ x.mT  # [K, m, m]
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon:
    """Steps just before `adam`, and takes the matrices' gradients away, so that Adam passes over them.

    Adam's saved state thus stays one that the stock trainer can go on from.
    """

    def __init__(self, model: Any, adam: torch.optim.Optimizer) -> None:
        self._matrices = {
            name: layer.weight
            for name, layer in model.named_modules()
            if isinstance(layer, nn.Linear) and layer is not model.generator and layer.weight.requires_grad
        }
        self.momenta = {name: torch.zeros_like(matrix) for name, matrix in self._matrices.items()}
        adam.register_step_pre_hook(lambda optimizer, *_: self.step(optimizer.param_groups[0]["lr"]))

    def restore(self, momenta: dict[str, Tensor]) -> None:
        for name in self.momenta.keys() & momenta.keys():
            self.momenta[name].copy_(momenta[name])

    @torch.no_grad()
    def step(self, rate: float) -> None:
        by_shape = defaultdict(list)
        for name, matrix in self._matrices.items():
            if (gradient := matrix.grad) is not None:
                matrix.grad = None
                nesterov = gradient.lerp(self.momenta[name].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
                by_shape[_wide(matrix).shape].append((_wide(matrix), _wide(nesterov)))
        for (_, columns), group in by_shape.items():
            matrices, directions = zip(*group, strict=True)
            for matrix, direction in zip(matrices, orthogonalised(torch.stack(directions)), strict=True):
                matrix.mul_(1 - rate * WEIGHT_DECAY).sub_(direction, alpha=rate * _ADAM_RMS * columns**0.5)


def _wide(matrix: Tensor) -> Tensor:
    return matrix.mT if matrix.shape[0] > matrix.shape[1] else matrix
