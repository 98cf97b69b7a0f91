import numpy as np
import pytest
import torch

from tests.kernels.problems import DEVICE


@pytest.fixture(scope="session")
def triton_runs():
    """The real kernels: compiled on a GPU, and elsewhere interpreted with a GPU's rounding."""
    triton = pytest.importorskip("triton")
    if DEVICE.type == "cuda":
        yield
        return
    if triton.__version__.startswith("2."):
        pytest.skip("the interpreter of Triton 2 is unusable")
    from tests.kernels.hardware import emulate_a_gpu

    with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
        emulate_a_gpu(patch)
        yield


def _usable(request):
    if request.param == "triton":
        request.getfixturevalue("triton_runs")
    return request.param


@pytest.fixture(scope="session", params=["reference", "torch", "triton"])
def backend(request):
    return _usable(request)


@pytest.fixture(scope="session", params=["torch", "triton"])
def fast_backend(request):
    return _usable(request)


@pytest.fixture(params=[torch.float32, torch.float16, torch.bfloat16], ids=["fp32", "fp16", "bf16"])
def dtype(request):
    return request.param
