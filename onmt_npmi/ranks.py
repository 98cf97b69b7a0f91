"""The processes of one run: who they are, how they talk, and how one's failure ends them all."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from onmt_npmi.errors import UserError

Item = TypeVar("Item")

# A rank may wait this long for another that validates, saves or reads a corpus. A dead one is noticed at once.
_PATIENCE = timedelta(days=1)
_POLL_SECONDS = 0.25


@dataclass(frozen=True, kw_only=True)
class Ranks:
    """Messages go through gloo on the CPU, so they never wait for a GPU."""

    device: torch.device
    rank: int = 0
    count: int = 1
    group: Any = None

    def broadcast(self, item: Any, sender: int = 0) -> Any:
        box = [item]
        if self.count > 1:
            dist.broadcast_object_list(box, src=sender, group=self.group)
        return box[0]

    def gather(self, item: Item) -> list[Item]:
        """Every rank's item, on every rank."""
        items = [item] * self.count
        if self.count > 1:
            dist.all_gather_object(items, item, group=self.group)
        return items

    def maximum(self, value: int) -> int:
        if self.count == 1:
            return value
        box = torch.tensor(value)
        dist.all_reduce(box, dist.ReduceOp.MAX, group=self.group)
        return int(box)


@contextmanager
def join_ranks(device: torch.device, *, backend: str, timeout: float) -> Iterator[Ranks]:
    """Join the ranks that torchrun's variables describe, if there are several."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks(device=device)
        return
    store, rank, count = next(dist.rendezvous("env://", timeout=timedelta(minutes=30)))
    store = dist.PrefixStore(f"onmt-npmi/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)
    dist.init_process_group(
        backend, store=store, rank=rank, world_size=count, timeout=timedelta(seconds=timeout)
    )
    group = dist.new_group(backend="gloo", timeout=_PATIENCE)
    done = threading.Event()
    watcher = threading.Thread(target=_exit_when_another_fails, args=(store, rank, done), daemon=True)
    watcher.start()
    try:
        yield Ranks(device=device, rank=rank, count=count, group=group)
        dist.barrier(group)
    except Exception as error:
        done.set()
        cause = _announce(store, f"rank {rank} failed: {_describe(error)}")
        if _lost_a_peer(error):
            sys.exit(f"error: rank {rank} stops, because {cause}")
        raise
    finally:
        done.set()
        watcher.join()
    dist.destroy_process_group()


def _describe(error: Exception) -> str:
    """Only our own errors are sure to have a message that stands alone."""
    named = f"{type(error).__name__}: {error}".removesuffix(": ")
    return (isinstance(error, UserError) and str(error)) or named


def _lost_a_peer(error: Exception) -> bool:
    return isinstance(error, RuntimeError) and "gloo" in str(error).lower()


def _announce(store: Any, cause: str) -> str:
    """Post this rank's failure unless another came first, and return the first."""
    if "gloo" in cause.lower():
        cause = f"another rank was killed or is out of reach ({cause})"
    with suppress(RuntimeError):  # the store may have gone with the rank that held it
        cause = store.compare_set("cause", "", cause).decode()
        store.add("failures", 1)
        time.sleep(6 * _POLL_SECONDS)  # the others must read it before this rank's exit breaks their links
    return cause


def _exit_when_another_fails(store: Any, rank: int, done: threading.Event) -> None:
    """The main thread may be stuck in a collective that will never finish."""
    with suppress(RuntimeError):
        while not done.wait(_POLL_SECONDS):
            if store.add("failures", 0) and not done.is_set():
                print(
                    f"error: rank {rank} stops, because {store.get('cause').decode()}",
                    file=sys.stderr,
                    flush=True,
                )
                os._exit(1)
