"""Starts training: in this process, as one of torchrun's ranks, or as the ranks that `gpu_ranks` names."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Sequence
from multiprocessing.connection import wait

import torch
from onmt.bin import train as host_command
from onmt.utils.logging import init_logger

from onmt_npmi.errors import UserError, exit_on_user_error
from onmt_npmi.host import rebind
from onmt_npmi.host.options.parsing import known_keys
from onmt_npmi.objectives.registry import find_objective
from onmt_npmi.ranks import join_ranks
from onmt_npmi.training.allocator import keep_freed_memory
from onmt_npmi.training.assembly import build_trainer

_SECONDS_TO_FOLLOW = 10  # for the other ranks to notice a failure by themselves


def parse(arguments: Sequence[str]) -> Namespace:
    """The options of `onmt_train ARGUMENTS`."""
    rebind.install()
    return host_command._get_parser().parse_known_args(list(arguments))[0]


def training_keys(objective: str) -> set[str]:
    """All that a config may hold with this objective."""
    rebind.install()
    return known_keys(host_command._get_parser()) | find_objective(objective).options.keys()


def train(arguments: Sequence[str]) -> None:
    """What `onmt_train ARGUMENTS` does, without the need for the import hook."""
    host_command.train(parse(arguments))


def launch(opt: Namespace) -> None:
    if "LOCAL_RANK" in os.environ or opt.world_size == 1:
        _train_rank(opt)
    elif opt.gpu_ranks:
        _spawn_ranks(opt)
    else:
        raise UserError(
            f"world_size is {opt.world_size}: name this node's ranks in gpu_ranks, or start with torchrun"
        )


def _train_rank(opt: Namespace) -> None:
    device = _choose_device(opt)
    if device.type == "cpu":
        keep_freed_memory()
    backend = opt.gpu_backend if device.type == "cuda" else "gloo"
    with join_ranks(device, backend=backend, timeout=opt.timeout) as ranks:
        init_logger(
            opt.log_file if ranks.rank == 0 else None, log_level=logging.ERROR if ranks.rank else logging.INFO
        )
        stop_signal = build_trainer(opt, ranks).run()
    if stop_signal:
        sys.exit(128 + stop_signal)  # as a shell reports it: the run is not finished


def _choose_device(opt: Namespace) -> torch.device:
    if torch.cuda.is_available() and (opt.gpu_ranks or "LOCAL_RANK" in os.environ):
        index = int(os.environ.get("LOCAL_RANK", 0))
        if index >= torch.cuda.device_count():
            raise UserError(f"local rank {index} has no GPU: this node has {torch.cuda.device_count()}")
        torch.cuda.set_device(index)
        return torch.device("cuda", index)
    if opt.gpu_ranks and opt.gpu_backend != "gloo":
        raise UserError("gpu_ranks is set, but torch sees no GPU; remove it to train on the CPU")
    return torch.device("cpu")


def _spawn_ranks(opt: Namespace) -> None:
    context = multiprocessing.get_context("spawn")
    processes = [
        context.Process(target=_spawned_rank, args=(opt, index)) for index in range(len(opt.gpu_ranks))
    ]
    for process in processes:
        process.start()

    def pass_on(*_: object) -> None:
        for process in processes:
            process.terminate()  # SIGTERM: save and stop

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, pass_on)
    wait([process.sentinel for process in processes])
    for process in processes:
        process.join(_SECONDS_TO_FOLLOW)
        process.kill()
        process.join()
    if status := next((process.exitcode for process in processes if process.exitcode), 0):
        sys.exit(status if status > 0 else 128 - status)


def _spawned_rank(opt: Namespace, index: int) -> None:
    os.environ.update(
        MASTER_ADDR=opt.master_ip,
        MASTER_PORT=str(opt.master_port),
        WORLD_SIZE=str(opt.world_size),
        RANK=str(opt.gpu_ranks[index]),
        LOCAL_RANK=str(index),
    )
    threading.Thread(target=_exit_with_the_launcher, daemon=True).start()
    with exit_on_user_error():
        _train_rank(opt)


def _exit_with_the_launcher() -> None:
    """Ranks that outlived a killed launcher would write into the run beside its restart."""
    if launcher := multiprocessing.parent_process():
        launcher.join()
        os._exit(1)
