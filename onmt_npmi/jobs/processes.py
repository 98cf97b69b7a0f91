"""Each step has a process of its own, forked from a server that has done the slow imports once."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import cache
from multiprocessing.context import BaseContext, ForkServerContext, SpawnContext
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from onmt_npmi.errors import exit_on_user_error
from onmt_npmi.jobs.steps import LOG, Step

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

SERVER_IMPORTS = ["onmt_npmi.jobs.preload"]  # whoever defines steps adds the modules that are slow to import

_TORCHRUN_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "TORCHELASTIC_USE_AGENT_STORE")


@cache
def _context() -> ForkServerContext | SpawnContext:
    context = multiprocessing.get_context("forkserver")
    ours = [name for name in sys.modules if name.startswith("onmt_npmi.") and "__main__" not in name]
    context.set_forkserver_preload([*SERVER_IMPORTS, *ours])
    if not (fault := _call(_cuda_fault, context)):
        return context
    logger.info(f"Each step will import torch anew, as a forked process cannot start CUDA: {fault}")
    return multiprocessing.get_context("spawn")


def _cuda_fault() -> str | None:
    """The server's imports do start CUDA where NVML cannot count the GPUs, as with MIG, or if a package asks."""
    import torch

    try:
        if torch.cuda.is_available():
            torch.cuda.init()
    except RuntimeError as error:
        return repr(error)
    return None


def ask(question: Callable[[], Result]) -> Result:
    """Call a function where torch is already imported, so that the scheduler never has to import it."""
    return _call(question, _context())


def _call(function: Callable[[], Result], context: BaseContext) -> Result:
    with ProcessPoolExecutor(1, context, initializer=_follow_scheduler) as pool:
        return pool.submit(function).result()


def start(step: Step, *, gpus: tuple[str, ...], threads: int) -> BaseProcess:
    process = _context().Process(target=_work, args=(step, gpus, threads))
    process.start()
    return process


def kill(process: BaseProcess) -> None:
    """With the ranks and workers that it has started."""
    with suppress(ProcessLookupError):  # it may not have its group yet
        if process.pid and process.is_alive():
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.join()


def _work(step: Step, gpus: tuple[str, ...], threads: int) -> None:
    _follow_scheduler()
    import torch

    gc.freeze()  # or each collection would walk, and so copy, all that the server has imported
    multiprocessing.set_start_method(None, force=True)  # the trainer's workers need no server of their own
    for name in _TORCHRUN_VARIABLES:
        os.environ.pop(name, None)
    os.environ.update(CUDA_VISIBLE_DEVICES=",".join(gpus), OMP_NUM_THREADS=str(threads))
    if hasattr(torch.cuda.device_count, "cache_clear"):  # torch 2.2 would keep the server's count
        torch.cuda.device_count.cache_clear()
    torch.set_num_threads(threads)
    with (step.folder / LOG).open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    with exit_on_user_error():
        step.action(step.folder, **step.arguments, **(step.tuning or {}))


def _follow_scheduler() -> None:
    os.setpgrp()  # Ctrl-C then reaches the scheduler alone, which passes it on once
    threading.Thread(
        target=_end_with_scheduler, args=(multiprocessing.parent_process(),), daemon=True
    ).start()


def _end_with_scheduler(scheduler: Any) -> None:
    """A killed scheduler's locks are free, so its steps must not go on writing."""
    scheduler.join()
    os.killpg(0, signal.SIGKILL)
