"""How many [N, V] matrices the operations allocate, counted from the tensors that torch hands out."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from npmi_kernels import fused, linear_cross_entropy, npmi_weights, resolve_backend
from npmi_kernels.torch_ops.buffers import new_buffer
from tests.kernels.problems import DEVICE, PAD, head_problem, three_models

TOKENS, VOCABULARY = 32, 100


class Allocations(TorchDispatchMode):
    """The size in bytes of every new storage, except those of the interpreter's own copies."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        def storages(tree):
            tensors = filter(torch.is_tensor, tree_leaves(tree))
            return {t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in tensors}

        result = function(*args, **(kwargs or {}))
        from_numpy = function.overloadpacket == torch.ops.aten.lift_fresh
        known = {} if from_numpy else storages((args, kwargs))
        if function.overloadpacket != torch.ops.aten.set_:
            self.sizes += [size for address, size in storages(result).items() if address not in known]
        return result

    def at_least(self, limit):
        return sum(size >= limit for size in self.sizes)


@pytest.mark.parametrize(("low_memory", "buffers"), [(False, 1), (True, 0)])
def test_training_holds_one_buffer_or_none(triton_runs, dtype, low_memory, buffers, monkeypatch):
    monkeypatch.setattr(fused, "CHUNK_ELEMENTS", {"cpu": 1, "gpu": 1})
    problem = head_problem(TOKENS, VOCABULARY, 4, dtype)
    resolve_backend("triton", DEVICE)
    with Allocations() as allocations:
        problem.solve("triton", low_memory=low_memory)
    assert allocations.at_least(TOKENS * VOCABULARY * problem.weight.itemsize) == buffers


def test_scoring_holds_no_buffer(fast_backend, monkeypatch):
    monkeypatch.setattr(fused, "CHUNK_ELEMENTS", {"cpu": 1, "gpu": 1})
    problem = head_problem(TOKENS, VOCABULARY, 4)
    resolve_backend(fast_backend, DEVICE)
    with torch.no_grad(), Allocations() as allocations:
        linear_cross_entropy(
            problem.hidden.requires_grad_(), problem.weight, None, problem.target, backend=fast_backend
        )
    assert allocations.at_least(TOKENS * VOCABULARY * 4) == 0


@pytest.mark.skipif(DEVICE.type != "cpu", reason="on a GPU the caller packs the tokens")
def test_the_cpu_computes_no_logits_for_padding():
    problem = head_problem(TOKENS, VOCABULARY, 4)
    problem.target[10:] = PAD
    with Allocations() as allocations:
        problem.solve("torch")
    assert max(allocations.sizes) == 8 * VOCABULARY * 4  # two more of the first ten are padding


def test_the_cpu_buffer_is_used_again_but_never_shared():
    like = torch.empty(0)
    first = new_buffer(like, 4, 8)
    address, view = first.data_ptr(), first[1:]
    del first
    second = new_buffer(like, 4, 8)
    assert second.data_ptr() != address
    del view
    assert new_buffer(like, 3, 8).data_ptr() == address
    assert new_buffer(like, 400, 80).shape == (400, 80)


def test_triton_weights_need_no_temporary_as_large_as_a_row(triton_runs):
    arguments = three_models([4, 3], [3, 4], (VOCABULARY, VOCABULARY))
    npmi_weights(*arguments, backend="triton")
    with Allocations() as allocations:
        npmi_weights(*arguments, backend="triton")
    assert allocations.sizes
    assert allocations.at_least(VOCABULARY * 4) == 0
