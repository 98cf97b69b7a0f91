import contextlib
import warnings

import pytest
import torch

from npmi_kernels import BackendUnavailable, backends, resolve_backend, selfcheck, torch_ops
from tests.kernels.problems import DEVICE, head_problem

GPU = torch.device("cuda", 0)


@pytest.fixture(autouse=True)
def nothing_checked_yet():
    caches = backends._best_on_gpu, backends._self_check_fault
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


def test_auto_is_torch_on_a_cpu():
    assert resolve_backend("auto", "cpu") == "torch"


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(ValueError, match="auto, reference, torch, triton"):
        resolve_backend("cuda", "cpu")


def test_triton_on_a_cpu_needs_the_interpreter(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(BackendUnavailable, match="needs a CUDA device"):
        resolve_backend("triton", "cpu")


def test_auto_checks_once_and_takes_triton(monkeypatch):
    pytest.importorskip("triton")
    checked = []
    monkeypatch.setattr(selfcheck, "check_against_reference", lambda ops, device: checked.append(device))
    assert [resolve_backend("auto", GPU), resolve_backend("auto", GPU)] == ["triton", "triton"]
    assert checked == [GPU]


def test_auto_warns_once_with_the_cause_and_takes_torch(monkeypatch):
    def fail(name):
        raise RuntimeError("no C compiler")

    monkeypatch.setattr(backends, "operations", fail)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [resolve_backend("auto", GPU), resolve_backend("auto", GPU)] == ["torch", "torch"]
    assert ["no C compiler" in str(warning.message) for warning in caught] == [True]
    with pytest.raises(BackendUnavailable, match="no C compiler"):
        resolve_backend("triton", GPU)


def test_the_check_runs_in_any_mode_and_draws_no_random_numbers(triton_runs):
    state = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast(DEVICE.type, dtype=torch.bfloat16):
        assert resolve_backend("triton", DEVICE) == "triton"
    assert torch.equal(torch.get_rng_state(), state)


def test_the_check_catches_a_wrong_gradient(triton_runs, monkeypatch):
    from npmi_kernels.triton_ops import logits

    right = logits.backward

    def first_weight_for_all(layer, hidden, target, saved, upstream):
        return right(layer, hidden, target, saved, upstream[:1].repeat(len(upstream)))

    monkeypatch.setattr(logits, "backward", first_weight_for_all)
    with pytest.raises(BackendUnavailable, match="off the reference"):
        resolve_backend("triton", DEVICE)


@pytest.mark.skipif(DEVICE.type == "cuda", reason="a compiled kernel cannot be patched")
def test_the_check_catches_tiles_that_are_flushed_to_zero(triton_runs, monkeypatch):
    import triton.language as tl

    from npmi_kernels.triton_ops import exponentials

    monkeypatch.setattr(exponentials, "_scale_down", lambda values, bits: values * tl.math.exp2(bits))
    with pytest.raises(BackendUnavailable, match="bfloat16 is off the reference"):
        resolve_backend("triton", DEVICE)


def test_every_launch_is_guarded_by_its_tensors_device(triton_runs, dtype, monkeypatch):
    from triton.runtime.jit import KernelInterface

    resolve_backend("triton", DEVICE)
    guards, launches, start = [], [], KernelInterface.__getitem__

    @contextlib.contextmanager
    def guard(tensor):
        guards.append(tensor.device.type)
        yield
        guards.pop()

    monkeypatch.setattr(torch.cuda, "device_of", guard)
    monkeypatch.setattr(
        KernelInterface, "__getitem__", lambda *args: launches.append([*guards]) or start(*args)
    )
    head_problem(dtype=dtype).solve("triton")
    assert len(launches) >= 2
    assert all(active == [DEVICE.type] for active in launches)


def test_auto_leaves_bfloat16_to_torch_before_ampere(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    with pytest.warns(UserWarning, match="compute capability 8.0"):
        assert resolve_backend("auto", "cuda:7", torch.bfloat16) == "torch"


def test_the_self_check_passes_right_results_at_its_gpu_size(monkeypatch):
    monkeypatch.setattr(selfcheck, "IN_INTERPRETER", selfcheck.ON_GPU)
    selfcheck.check_against_reference(torch_ops, torch.device("cpu"))
