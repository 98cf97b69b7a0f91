"""Time, peak memory and the machine's ceilings."""

import ctypes
import functools
import gc
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks.workloads import DEVICE, DTYPE, ON_GPU
from npmi_kernels.torch_ops import buffers

Work = Callable[[], object]


def repeat(work: Work, times: int = 1) -> None:
    """Run back to back, as training would, and wait for the device once."""
    for _ in range(times):
        work()
    if ON_GPU:
        torch.cuda.synchronize()


def seconds(work: Work, times: int = 1) -> float:
    start = time.perf_counter()
    repeat(work, times)
    return (time.perf_counter() - start) / times


def paired_ratio(work: Work, other: Work, pairs: int) -> float:
    """`other`'s time over `work`'s: the median over turns, so that a shared machine's drift cancels."""
    repeat(work)
    repeat(other)
    return statistics.median(seconds(other) / seconds(work) for _ in range(pairs))


def kernel_seconds(work: Work, times: int = 3) -> float:
    """How long the GPU is busy: the time without the host's launches, which a CUDA graph approaches."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        repeat(work, times)
    kernels = (event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA)
    return sum(event.time_range.elapsed_us() for event in kernels) / times / 1e6


def as_graph(work: Work) -> Work:
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        work()
    with torch.cuda.graph(graph, stream=side):
        results = work()
    return lambda: graph.replay() or results


def peak_bytes(work: Work) -> int:
    """Above what is held beforehand: by torch's allocator on a GPU, by the resident set on a Linux CPU."""
    if ON_GPU:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    gc.collect()
    buffers.release()  # or the buffer that the CPU head keeps would go uncounted
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _high_water_mark()
    work()
    return _high_water_mark() - before


def _high_water_mark() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def _best_seconds(work: Work) -> float:
    return min(seconds(work, 10 if ON_GPU else 1) for _ in range(9))


@functools.cache
def copy_bandwidth() -> float:
    """Bytes read plus bytes written, per second."""
    source = torch.randn(2**28 if ON_GPU else 2**26, device=DEVICE)
    copy = torch.empty_like(source)
    return 2 * source.nbytes / _best_seconds(lambda: copy.copy_(source))


@functools.cache
def matmul_rate() -> float:
    """Floating-point operations per second in a large square product of random values."""
    side = 8192 if ON_GPU else 2048
    left, right, product = torch.randn(3, side, side, device=DEVICE, dtype=DTYPE)
    return 2 * side**3 / _best_seconds(lambda: torch.mm(left, right, out=product))
