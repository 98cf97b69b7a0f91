from importlib import metadata

import pytest
import torch

from benchmarks import measure
from benchmarks.workloads import ON_GPU


def pytest_addoption(parser):
    parser.addoption("--tiny", action="store_true", help="rehearse the kernel benchmarks at tiny sizes")


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_json(config, benchmarks, output_json):
    packages = "triton", "liger-kernel", "cut-cross-entropy"
    versions = {name: found.version for name in packages for found in metadata.distributions(name=name)}
    processor = (
        f"{output_json['machine_info']['cpu'].get('brand_raw', 'CPU')}, {torch.get_num_threads()} threads"
    )
    output_json["setting"] = {
        "device": "gpu" if ON_GPU else "cpu",
        "hardware": torch.cuda.get_device_name() if ON_GPU else processor,
        "versions": {"torch": torch.__version__} | (versions if ON_GPU else {}),
        "copy_bytes_per_second": measure.copy_bandwidth(),
        "matmul_operations_per_second": measure.matmul_rate(),
        "tiny": config.getoption("tiny"),
    }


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
