"""Statistics of the recent past that stay on the device, in buffers of a fixed size."""

from collections.abc import Sequence

import torch
from torch import Tensor

BINS = 512


class RunningQuantiles(torch.nn.Module):
    """A fading histogram for each of F quantities. Values outside a range count at its edge."""

    counts: Tensor  # [F, BINS]
    low: Tensor  # [F]
    bin_width: Tensor  # [F]
    first_bin: Tensor  # [F] in the flattened counts

    def __init__(self, ranges: Sequence[tuple[float, float]]) -> None:
        super().__init__()
        low, high = torch.tensor(ranges, dtype=torch.float32).T
        self.register_buffer("counts", torch.zeros(len(ranges), BINS))
        self.register_buffer("low", low.clone(), persistent=False)
        self.register_buffer("bin_width", (high - low) / BINS, persistent=False)
        self.register_buffer("first_bin", torch.arange(len(ranges)) * BINS, persistent=False)

    def add(self, values: Tensor, counted: Tensor, retained: Tensor) -> None:
        """Keep the share `retained` of the past, and add `values` [B, F] where `counted`.

        Only ones are added, so the order of a GPU's atomic additions cannot change the result.
        """
        bins = ((values - self.low) / self.bin_width).nan_to_num().clamp(0, BINS - 1).long()
        ones = counted.expand_as(values).float()
        self.counts.mul_(retained).view(-1).index_add_(0, (bins + self.first_bin).flatten(), ones.flatten())

    def quantile(self, share: float | Tensor) -> Tensor:
        """[F], interpolated within its bin. If F is 1, Q shares as a tensor [Q, 1] give [Q]."""
        cumulative = self.counts.cumsum(1)
        beyond = (cumulative - share * cumulative[:, -1:]) / self.counts.clamp(min=1e-20)
        return self.low + self.bin_width * (1 - beyond.clamp(0, 1)).sum(1)

    def share_below(self, value: float) -> Tensor:
        """[F], to the nearest bin."""
        edges = self.low[:, None] + self.bin_width[:, None] * torch.arange(BINS, device=self.low.device)
        return (self.counts * (edges < value)).sum(1) / self.counts.sum(1).clamp(min=1e-20)
