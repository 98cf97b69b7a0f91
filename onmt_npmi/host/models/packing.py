"""A batch's real tokens as the rows of one matrix, and the way from there to padded sentences and back."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Route(NamedTuple):
    """Which row of an input each row of an output is."""

    origins: Tensor  # [rows]
    real: Tensor  # [rows, 1] False for a filler, which copies any row and whose value nothing reads


class Packing:
    """N rows stand for the slots `positions` of [B, L] sentences. Those outside `mask` are fillers."""

    def __init__(self, positions: Tensor, mask: Tensor, *, row_multiple: int = 1) -> None:
        self.mask = mask
        real = mask.flatten()[positions]
        rows = torch.arange(len(positions), device=mask.device)
        self._to_slots = Route(rows.new_zeros(mask.numel()).scatter_(0, positions, rows), mask.reshape(-1, 1))
        fillers = (0, -len(positions) % row_multiple)
        self._to_rows = Route(functional.pad(positions, fillers), functional.pad(real, fillers)[:, None])
        self._head_routes: dict[tuple[int, int], tuple[Route, Route]] = {}

    def pack(self, padded: Tensor) -> Tensor:
        """[B, L, d] -> [N, d]"""
        return _Gather.apply(padded.flatten(0, 1), self._to_rows, self._to_slots)

    def split_heads(self, packed: Tensor, heads: int, width: int) -> Tensor:
        """[N, parts * heads * width] -> [parts, B, heads, L, width], in one copy. Parts are such as key and value."""
        parts = packed.shape[1] // (heads * width)
        to_slots, to_rows = self._routes(parts, heads)
        padded = _Gather.apply(packed.reshape(-1, width), to_slots, to_rows)
        return padded.view(parts, len(self.mask), heads, -1, width)

    def join_heads(self, padded: Tensor) -> Tensor:
        """[B, heads, L, width] -> [N, heads * width]"""
        _, heads, _, width = padded.shape
        to_slots, to_rows = self._routes(1, heads)
        return _Gather.apply(padded.reshape(-1, width), to_rows, to_slots).view(-1, heads * width)

    def _routes(self, parts: int, heads: int) -> tuple[Route, Route]:
        """The two routes, for each head's piece of a row. All layers of a model share them."""
        pieces = parts * heads
        if (parts, heads) not in self._head_routes:
            (batch, length), rows = self.mask.shape, len(self._to_rows.origins)
            piece = torch.arange(pieces, device=self.mask.device).view(parts, 1, heads, 1)
            to_slots = self._to_slots.origins.view(batch, 1, length) * pieces + piece  # [parts, B, heads, L]
            places = torch.arange(to_slots.numel(), device=self.mask.device).view_as(to_slots)
            to_rows = places.permute(1, 3, 0, 2).reshape(-1, pieces)[self._to_rows.origins]  # [N, pieces]
            self._head_routes[parts, heads] = (
                Route(to_slots.flatten(), self.mask[:, None].expand_as(to_slots).reshape(-1, 1)),
                Route(to_rows.flatten(), self._to_rows.real.expand(rows, pieces).reshape(-1, 1)),
            )
        return self._head_routes[parts, heads]


class _Gather(torch.autograd.Function):
    """No real row is read twice, so backward is a gather too, where `index_select` would add into zeros."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, there: Route, back: Route) -> Tensor:
        ctx.back = back
        return rows.index_select(0, there.origins)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return upstream.index_select(0, ctx.back.origins).mul_(ctx.back.real), None, None
