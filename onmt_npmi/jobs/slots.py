"""Shares this machine's GPUs and cores among the jobs that run at once."""

import os
from dataclasses import dataclass
from itertools import cycle

from joblib import cpu_count

from onmt_npmi.errors import UserError
from onmt_npmi.jobs.processes import ask
from onmt_npmi.jobs.steps import Step


@dataclass(frozen=True, kw_only=True)
class Hardware:
    jobs: int | None = None  # by default one for each GPU, or one without any
    cpu_jobs: int = 0  # further jobs, on the CPU, which then do all that is not training


@dataclass(frozen=True, kw_only=True, eq=False)
class Slot:
    gpus: tuple[str, ...]  # entries of CUDA_VISIBLE_DEVICES
    threads: int
    trains: bool
    infers: bool

    def takes(self, step: Step) -> bool:
        return self.trains if step.ranks else self.infers

    def __str__(self) -> str:
        return f"GPU {', '.join(self.gpus)}" if self.gpus else "the CPU"


def is_first_rank() -> bool:
    return int(os.environ.get("RANK", 0)) == 0


def make_slots(hardware: Hardware, ranks: int) -> list[Slot]:
    """`ranks` is the most processes that one job trains with. Under torchrun, this rank's share."""
    gpus = ask(_visible_gpus)
    if 0 < len(gpus) < ranks:
        raise UserError(f"world_size is {ranks}, but torch sees {len(gpus)} GPUs")
    groups = [tuple(gpus[start : start + ranks]) for start in range(0, len(gpus) - ranks + 1, ranks)] or [()]
    if "LOCAL_RANK" in os.environ:
        groups = [groups[int(os.environ["LOCAL_RANK"]) % len(groups)]]
    jobs = hardware.jobs or len(groups)
    processes = (jobs * ranks + hardware.cpu_jobs) * int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    threads = max(1, cpu_count(only_physical_cores=True) // processes)
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        threads = max(1, min(threads, int(limit)))
    turns = cycle(groups)
    return [
        *(
            Slot(gpus=next(turns), threads=threads, trains=True, infers=not hardware.cpu_jobs)
            for _ in range(jobs)
        ),
        *(Slot(gpus=(), threads=threads, trains=False, infers=True) for _ in range(hardware.cpu_jobs)),
    ]


def _visible_gpus() -> list[str]:
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(index) for index in range(count)]
