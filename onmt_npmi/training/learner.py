"""One model with its own optimiser, gradient clip and loss scale, so that nothing passes between models."""

import inspect
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from onmt.utils.optimizers import Optimizer, build_torch_optimizer, make_learning_rate_decay_fn
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from onmt_npmi.errors import UserError
from onmt_npmi.host.models.scorers import Scorer
from onmt_npmi.ranks import Ranks


class ModelOptimizer(Optimizer):
    """The host's optimiser and schedules, with fused Adam, Adam's epsilon, and a loss scale that is saved."""

    def __init__(self, model: nn.Module, opt: Namespace, device: torch.device) -> None:
        optimizer = build_torch_optimizer(model, opt)
        if opt.optim == "adam":
            optimizer = torch.optim.Adam(
                optimizer.param_groups[0]["params"],
                lr=opt.learning_rate,
                betas=(opt.adam_beta1, opt.adam_beta2),
                eps=opt.adam_eps,
                fused=device.type == "cuda" or torch.__version__ >= "2.4",
            )
        super().__init__(optimizer, opt.learning_rate, _rate_schedule(opt), opt.max_grad_norm)
        if opt.model_dtype == "fp16":
            self._fp16, self._scaler = "amp", _loss_scaler(device)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        for group in state["optimizer"]["param_groups"]:
            if "fused" in group:
                group["fused"] = None  # the stock trainer may load this where Adam cannot be fused
        return {**state, "loss_scale": self._scaler.state_dict() if self.amp else None}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "optimizer" in state:  # the moments are the checkpoint's, and the settings are this run's
            settings = self._optimizer.state_dict()["param_groups"]
            if [len(group["params"]) for group in state["optimizer"]["param_groups"]] != [
                len(settings[0]["params"])
            ]:
                raise UserError(
                    "other parameters are trained than in the checkpoint; set `reset_optim: states`"
                )
            state = {**state, "optimizer": {**state["optimizer"], "param_groups": settings}}
        super().load_state_dict(state)
        if self.amp and state.get("loss_scale"):
            self._scaler.load_state_dict(state["loss_scale"])


def _rate_schedule(opt: Namespace) -> Callable[[int], float]:
    """The host's decay counts steps. The cooldown counts shares of the run, so it follows `train_steps`."""
    decay = make_learning_rate_decay_fn(opt) or (lambda step: 1.0)

    def schedule(step: int) -> float:
        sixteenths = 16 * step // opt.train_steps if opt.train_steps > 0 else 0
        return decay(step) * opt.learning_rate_cooldown ** max(sixteenths - 11, 0)

    return schedule


def _loss_scaler(device: torch.device) -> Any:
    if hasattr(torch.amp, "GradScaler") and "device" in inspect.signature(torch.amp.GradScaler).parameters:
        return torch.amp.GradScaler(device.type)
    if device.type != "cuda":
        raise UserError("model_dtype fp16 needs a GPU on this version of torch")
    return torch.cuda.amp.GradScaler()


class Learner:
    def __init__(self, scorer: Scorer, opt: Namespace, ranks: Ranks, *, frozen: bool = False) -> None:
        self.scorer, self.frozen = scorer, frozen
        if frozen:
            scorer.requires_grad_(False).eval()
        self.parameters = [parameter for parameter in scorer.parameters() if parameter.requires_grad]
        self.optimizer = None if frozen else ModelOptimizer(scorer.model, opt, ranks.device)
        self._synchronised = None
        if ranks.count > 1 and not frozen:
            plain_transformer = opt.decoder_type.startswith("transformer") and not (
                opt.num_experts or opt.parallel_residual
            )
            self._synchronised = DistributedDataParallel(
                scorer, broadcast_buffers=False, find_unused_parameters=not plain_transformer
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
