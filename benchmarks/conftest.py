"""With `--rows FILE`, each benchmark adds a line of JSON as it ends, after one that describes the machine."""

import json
from importlib import metadata
from pathlib import Path

import pytest
import torch

from benchmarks import measure
from benchmarks.tables import PEERS
from benchmarks.workloads import IWSLT, ON_GPU, WMT


def pytest_addoption(parser):
    parser.addoption("--tiny", action="store_true", help="rehearse the kernel benchmarks at tiny sizes")
    parser.addoption("--rows", type=Path, help="write the results here, for `benchmarks.report`")


def pytest_collection_modifyitems(config, items):
    """Time on a GPU may run out. So the targets' rows come first, and of those the slow compilers last."""

    def urgency(item):
        row = item.callspec.params
        has_target = row["shape"] in (IWSLT, WMT) or item.originalname == "test_three_heads"
        return not has_target, row["name"].startswith(PEERS)

    if ON_GPU and config.getoption("rows"):
        items.sort(key=urgency)


def pytest_collection_finish(session):
    if path := session.config.getoption("rows"):
        path.write_text(json.dumps(_setting(session.config)) + "\n")


def pytest_runtest_makereport(item, call):
    path = item.config.getoption("rows")
    if path and call.when == "call" and not call.excinfo:
        with path.open("a") as file:
            file.write(json.dumps(_row(item.funcargs["benchmark"])) + "\n")


def _setting(config):
    from cpuinfo import get_cpu_info  # comes with pytest-benchmark

    packages = "triton", "liger-kernel", "cut-cross-entropy"
    versions = {name: found.version for name in packages for found in metadata.distributions(name=name)}
    processor = f"{get_cpu_info().get('brand_raw', 'CPU')}, {torch.get_num_threads()} threads"
    return {
        "device": "gpu" if ON_GPU else "cpu",
        "hardware": torch.cuda.get_device_name() if ON_GPU else processor,
        "versions": {"torch": torch.__version__} | (versions if ON_GPU else {}),
        "copy_bytes_per_second": measure.copy_bandwidth(),
        "matmul_operations_per_second": measure.matmul_rate(),
        "tiny": config.getoption("tiny"),
    }


def _row(benchmark):
    row, times = dict(benchmark.extra_info), benchmark.stats.stats
    calls = row.pop("calls_per_round")
    seconds = {
        # Other tenants of a CPU only ever add time. A GPU's fastest round is its coolest, so take its median.
        "seconds": times.median if ON_GPU else times.min,
        "fastest_seconds": times.min,
        "median_seconds": times.median,
        "slowest_seconds": times.max,
    }
    return row | {name: value / calls for name, value in seconds.items()}


@pytest.fixture
def sized(request, shape):
    torch.manual_seed(0)
    return shape.shrunk() if request.config.getoption("tiny") else shape


@pytest.fixture
def record(benchmark):
    """Time `work` and note its peak memory. `labels` say what it is, for `benchmarks.report`."""

    def run(work, *, floor_seconds=None, timed=True, **labels):
        if benchmark.disabled:
            return benchmark(work)
        info = benchmark.extra_info
        benchmark.group = f"{labels['operation']} {labels['shape']}"
        info.update(labels, calls_per_round=1, kernel_seconds=None, floor_seconds=None)
        if ON_GPU:
            measure.repeat(work)  # a first call loads kernels and workspaces
        if not timed:
            return benchmark.pedantic(lambda: info.update(peak_bytes=measure.peak_bytes(work)))
        once = measure.seconds(lambda: info.update(peak_bytes=measure.peak_bytes(work)))
        if ON_GPU:
            info.update(calls_per_round=max(1, min(50, round(0.02 / once))))
        rounds = max(3, min(15, round(4 / once)))
        benchmark.pedantic(measure.repeat, (work, info["calls_per_round"]), rounds=rounds)
        info.update(
            kernel_seconds=measure.kernel_seconds(work) if ON_GPU else None,
            floor_seconds=floor_seconds() if floor_seconds else None,
        )
        return None

    return run
