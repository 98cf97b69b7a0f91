"""How many [N, V] matrices the operations allocate, counted from the tensors that torch hands out."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from npmi_kernels import fused, linear_cross_entropy, npmi_weights
from tests.kernels.problems import DEVICE, PAD, head_problem, three_models

TOKENS, VOCABULARY = 64, 500


class Allocations(TorchDispatchMode):
    """The size in elements of every new storage, except those of the interpreter's own copies."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        def storages(tree):
            tensors = filter(torch.is_tensor, tree_leaves(tree))
            return {t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() // t.itemsize for t in tensors}

        result = function(*args, **(kwargs or {}))
        known = storages((args, kwargs))
        if function.overloadpacket != torch.ops.aten.set_:
            self.sizes += [size for address, size in storages(result).items() if address not in known]
        return result

    def at_least(self, elements):
        return sum(size >= elements for size in self.sizes)


@pytest.mark.parametrize(("low_memory", "buffers"), [(False, 1), (True, 0)])
def test_training_holds_one_buffer_or_none(triton_runs, dtype, low_memory, buffers, monkeypatch):
    monkeypatch.setattr(fused, "CHUNK_ELEMENTS", {"cpu": 32 * VOCABULARY, "gpu": 32 * VOCABULARY})
    problem = head_problem(TOKENS, VOCABULARY, 8, dtype)
    problem.solve("triton")
    with Allocations() as allocations:
        problem.solve("triton", low_memory=low_memory)
    assert allocations.at_least(TOKENS * VOCABULARY) == buffers


def test_scoring_holds_no_buffer(fast_backend, monkeypatch):
    monkeypatch.setattr(fused, "CHUNK_ELEMENTS", {"cpu": 1, "gpu": 1})
    problem = head_problem(TOKENS, VOCABULARY, 8)
    problem.solve(fast_backend)
    with torch.no_grad(), Allocations() as allocations:
        linear_cross_entropy(problem.hidden.requires_grad_(), problem.weight, None, problem.target, backend=fast_backend)
    assert allocations.at_least(17 * VOCABULARY) == 0


@pytest.mark.skipif(DEVICE.type != "cpu", reason="on a GPU the caller packs the tokens")
def test_the_cpu_computes_no_logits_for_padding():
    problem = head_problem(TOKENS, VOCABULARY, 8)
    problem.target[20:] = PAD
    with Allocations() as allocations:
        problem.solve("torch")
    assert allocations.at_least(20 * VOCABULARY) == 0


def test_triton_weights_need_no_temporary_as_large_as_a_row(triton_runs):
    arguments = three_models([4, 3], [3, 4], (VOCABULARY, VOCABULARY))
    npmi_weights(*arguments, backend="triton")
    with Allocations() as allocations:
        npmi_weights(*arguments, backend="triton")
    assert allocations.sizes
    assert allocations.at_least(VOCABULARY) == 0
