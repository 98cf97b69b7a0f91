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
        once = measure.seconds(work)
        calls = max(1, min(50, round(0.02 / once))) if ON_GPU else 1
        rounds = max(3, min(9, round(2 / once))) if timed else 1
        peak = []
        # An untimed row has only its memory reported, so its one round is the one that measures that.
        target = (
            (lambda: measure.repeat(work, calls))
            if timed
            else (lambda: peak.append(measure.peak_bytes(work)))
        )
        benchmark.pedantic(target, rounds=rounds)
        benchmark.group = f"{labels['operation']} {labels['shape']}"
        benchmark.extra_info.update(
            labels,
            calls_per_round=calls if timed else 1,
            peak_bytes=peak[0] if peak else measure.peak_bytes(work),
            kernel_seconds=measure.kernel_seconds(work) if ON_GPU and timed else None,
            floor_seconds=floor_seconds() if floor_seconds else None,
        )
        return None

    return run
