import numpy as np
import pytest
import torch

from tests.kernels.problems import DEVICE


@pytest.fixture(scope="session")
def triton_runs():
    """The real kernels: compiled on a GPU, interpreted elsewhere."""
    triton = pytest.importorskip("triton")
    if DEVICE.type == "cuda":
        yield
        return
    if triton.__version__.startswith("2."):
        pytest.skip("the interpreter of Triton 2 is unusable")
    from triton.runtime import interpreter

    convert = interpreter._convert_float

    def convert_as_a_gpu_does(values, source, result, rounding):
        """The interpreter truncates to bfloat16, which doubles the error; a GPU rounds to nearest."""
        if (source, result) != (triton.language.float32, triton.language.bfloat16):
            return convert(values, source, result, rounding)
        bits = np.array(values).view(np.uint32)
        return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)

    with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
        patch.setattr(interpreter, "_convert_float", convert_as_a_gpu_does)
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
