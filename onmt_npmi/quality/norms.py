"""The centre and spread of each measure among good pairs, estimated so that noise hardly moves them."""

import torch
from torch import Tensor

from onmt_npmi.quality.running import RunningQuantiles
from onmt_npmi.quality.surface import Measures

# In standard deviations from the mean of a normal distribution.
_QUARTILE, _95TH_PERCENTILE = 0.6745, 1.6449


class SurfaceNorm(torch.nn.Module):
    """The median, and the median distance from it."""

    centre: Tensor  # [4] in the order of `Measures.values`
    spread: Tensor
    least_spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.values_and_distances = RunningQuantiles([(0, 1), (-2, 6), (-2, 6), (-3, 3), *[(0, 2)] * 4])
        # Without statistics, language cannot be judged at all.
        self.register_buffer("centre", torch.zeros(4))
        self.register_buffer("spread", torch.tensor([0.17, 100, 100, 0.25]))
        # However uniform the corpus, half of a source may stay untranslated, and a new topic is no fault.
        self.register_buffer("least_spread", torch.tensor([0.17, 0.36, 0.36, 0.05]), persistent=False)

    def standardise(self, measures: Measures) -> Tensor:
        return self._offsets(measures) / self.spread

    def learn(self, measures: Measures, counted: Tensor, retained: Tensor) -> None:
        both = torch.cat([measures.values, self._offsets(measures).abs()], 1)  # [B, 8]
        self.values_and_distances.add(both, counted[:, None], retained)
        centre, distance = self.values_and_distances.quantile(0.5).chunk(2)
        self.centre.copy_(centre)
        torch.maximum(distance / _QUARTILE, self.least_spread, out=self.spread)

    def _offsets(self, measures: Measures) -> Tensor:
        return (measures.values - self.centre) * measures.reliability


class NpmiNorm(torch.nn.Module):
    """A normal distribution fitted to the upper tail of sentence NPMI, which misaligned pairs do not reach.

    It finds the pairs that share a topic or a few names with their source, and so are not unrelated.
    While the translation model knows nothing, all pairs lie in that one distribution and pass.
    """

    centre: Tensor  # []
    spread: Tensor
    shares: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.values = RunningQuantiles([(-1, 1)])
        self.register_buffer("centre", torch.tensor(0.28))  # until there are statistics
        self.register_buffer("spread", torch.tensor(0.07))
        self.register_buffer("shares", torch.tensor([[0.75], [0.95]]), persistent=False)

    def shortfall(self, npmi: Tensor) -> Tensor:
        return (self.centre - npmi) / self.spread

    def is_plausible(self, npmi: Tensor) -> Tensor:
        """False near 0 once the centre is well above it: there, misaligned pairs may outnumber the rest."""
        return npmi > torch.minimum(self.centre / 3, self.centre - 0.1)

    def learn(self, npmi: Tensor, counted: Tensor, retained: Tensor) -> None:
        self.values.add(npmi[:, None], counted[:, None], retained)
        quartile, top = self.values.quantile(self.shares)
        spread = (top - quartile) / (_95TH_PERCENTILE - _QUARTILE)
        # Boilerplate stretches the tail and an easy corpus shortens it. Within these bounds, three
        # deviations below the centre is never above half of the quartile, and never far below 0.
        torch.clamp(
            spread, min=0.15 * quartile.abs() + 0.02, max=0.15 * quartile.abs() + 0.05, out=self.spread
        )
        torch.sub(quartile, self.spread, alpha=_QUARTILE, out=self.centre)
