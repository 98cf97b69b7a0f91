"""One model with its own optimiser, gradient clip and loss scale, so that nothing passes between models."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Protocol

from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from onmt_npmi.host.models.building import uses_every_parameter
from onmt_npmi.host.models.scorers import Scorer
from onmt_npmi.host.optimizer import ModelOptimizer
from onmt_npmi.ranks import Ranks
from onmt_npmi.settings import TrainingSettings


class Optimizer(Protocol):
    """What training needs of the host's optimiser, which also clips, scales the loss and sets the rate."""

    training_step: int  # the next one, from 1
    share_done: float  # of the run, for the cooldown

    def learning_rate(self) -> float: ...
    def backward(self, loss: Tensor) -> None: ...
    def step(self) -> None: ...
    def zero_grad(self) -> None: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class Learner:
    def __init__(self, scorer: Scorer, opt: TrainingSettings, ranks: Ranks, *, frozen: bool = False) -> None:
        self.scorer, self.frozen = scorer, frozen
        if frozen:
            scorer.requires_grad_(False).eval()
        self.parameters = [parameter for parameter in scorer.parameters() if parameter.requires_grad]
        self.optimizer: Optimizer | None = None if frozen else ModelOptimizer(scorer.model, opt, ranks.device)
        self._synchronised = None
        if ranks.count > 1 and not frozen:
            self._synchronised = DistributedDataParallel(
                scorer, broadcast_buffers=False, find_unused_parameters=not uses_every_parameter(opt)
            )

    @contextmanager
    def accumulating(self, *, last: bool) -> Iterator[nn.Module]:
        """The scorer for one forward and backward pass. Ranks exchange gradients in a step's last pass."""
        with self._synchronised.no_sync() if self._synchronised and not last else nullcontext():
            yield self._synchronised or self.scorer

    def backward(self, loss: Tensor) -> None:
        if self.optimizer:
            self.optimizer.backward(loss)

    def update(self) -> None:
        if self.optimizer:
            self.optimizer.step()
            self.optimizer.zero_grad()
