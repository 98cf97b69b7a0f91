"""The trainers that a user might pick instead of ours, each in an environment of its own, on a Linux CPU.

A peer's module turns our training keys into the same model in its own terms, at its best settings.
"""

import math
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks.peers import eole, marian

ROOT = Path(__file__).parents[2]
PEERS = {"Eole": eole, "Marian": marian}


class Report(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: int
    xent: float
    tokens: float  # of the target in a step, with EOS and without padding


def install(name: str, environments: Path = ROOT) -> Path:
    """The Python of `environments/.venv-NAME`, which is made if need be."""
    folder, requirements = environments / f".venv-{name.lower()}", PEERS[name].REQUIREMENTS
    python, ready = folder / "bin/python", folder / "ready"
    if not ready.exists() or ready.read_text().split() != requirements:
        print(f"Installing {name} into {folder}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run(
            [python, "-I", "-m", "pip", "install", "-q", "--no-compile", *requirements], check=True
        )
        ready.write_text("\n".join(requirements))
    return python


def measure(
    name: str,
    keys: dict[str, Any],
    folder: Path,
    skipped: int,
    environments: Path = ROOT,
    changes: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Train for `train_steps` on as many threads as torch takes, and time all but the first `skipped` reports.

    `changes` are in the peer's own terms, for trying other settings.
    """
    peer, threads, steps = PEERS[name], torch.get_num_threads(), keys["report_every"]
    command = [install(name, environments), "-I", *peer.arguments(keys, folder, threads, changes or {})]
    variables = os.environ | peer.VARIABLES | {"OMP_NUM_THREADS": str(threads), "CUDA_VISIBLE_DEVICES": ""}
    with subprocess.Popen(
        command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            following = _follow(name, process, steps)
            reports = [next(following) for _ in range(keys["train_steps"] // steps)][skipped - 1 :]
        finally:
            process.kill()  # it was given more steps, so that it is still there to be read, and saves nothing
    if not 0 < reports[-1].xent < math.log(keys["src_vocab_size"]) + 1:
        raise RuntimeError(f"{name}'s loss is {reports[-1].xent}, so the time means nothing")
    first, last, tokens = reports[0], reports[-1], steps * sum(report.tokens for report in reports[1:])
    return {
        "version": peer.REQUIREMENTS[0].partition("==")[2],
        "periods": [round(1000 * (b.seconds - a.seconds) / steps, 1) for a, b in pairwise(reports)],
        "target_tokens": round(tokens / steps / (len(reports) - 1)),
        "tokens_per_second": round(tokens / (last.seconds - first.seconds)),
        "tokens_per_cpu_second": round(tokens / (last.cpu_seconds - first.cpu_seconds)),
        "final_xent": last.xent,
        "peak_mib": last.peak_mib,
    }


def _follow(name: str, process: subprocess.Popen, steps: int) -> Iterator[Report]:
    log = []
    for line in process.stdout:
        log.append(line)
        if report := PEERS[name].read_report(line, steps):
            yield Report(time.perf_counter(), *_usage(process.pid), *report)
    raise RuntimeError(f"{name} stopped early:\n{''.join(log[-30:])}")


def _usage(pid: int) -> tuple[float, int]:
    """CPU seconds, and the peak resident MiB."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    [peak] = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), int(peak) // 1024
