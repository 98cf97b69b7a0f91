"""What only a GPU can show."""

import pytest
import torch

from npmi_kernels import linear_cross_entropy, npmi_weights, npmi_weights_from_logprobs, resolve_backend
from tests.kernels.problems import DEVICE, PAD, assert_as_accurate_as_torch, head_problem, ids, three_models

pytestmark = pytest.mark.gpu


def needs_memory(gibibytes):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < gibibytes * 2**30:
        pytest.skip(f"needs {gibibytes} GiB of free GPU memory")


def test_auto_takes_triton():
    assert resolve_backend("auto", DEVICE) == "triton"


@pytest.mark.parametrize("vocabulary", [4000, 10007])
@pytest.mark.parametrize("low_memory", [False, True])
def test_a_real_shape_is_accurate_and_repeatable(dtype, vocabulary, low_memory):
    problem = head_problem(4099, vocabulary, 512, dtype)
    first = assert_as_accurate_as_torch(problem, "triton", low_memory=low_memory)
    torch.testing.assert_close(problem.solve("triton", low_memory=low_memory), first, atol=0, rtol=0)


def test_weights_of_many_sentences():
    arguments = three_models([1 + n % 60 for n in range(2500)], [9 + n % 31 for n in range(2500)])
    ours, expected = (npmi_weights(*arguments, backend=name)[:3] for name in ("triton", "reference"))
    torch.testing.assert_close(ours, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_the_head_reaches_the_last_row_past_32_bit_offsets(half):
    needs_memory(6)
    problem = head_problem(33_000, 65_536, 64, half)
    problem.target[-1] = 65_535
    problem.d_loss[:-4], problem.d_loss[-4:] = 0, 1
    ours = problem.solve("triton")
    exact = problem.but(
        hidden=problem.hidden[-4:], target=problem.target[-4:], d_loss=problem.d_loss[-4:]
    ).exact()
    for name in exact.keys() - {"correct"}:
        assert (ours[name][-len(exact[name]) :] - exact[name]).norm() < 0.02 * exact[name].norm(), name


def test_weights_reach_the_last_row_past_32_bit_offsets():
    needs_memory(6)
    logits = torch.randn(1000, 33, 65_536, device=DEVICE, dtype=torch.bfloat16)
    target = ids(1000, 33, vocabulary=65_536)
    other = torch.randn_like(logits[:1]).expand_as(logits)
    ours = npmi_weights(logits, other, logits, target, target, backend="triton")
    last = npmi_weights(logits[-1:], other[-1:], logits[-1:], target[-1:], target[-1:], backend="reference")
    torch.testing.assert_close(ours.token_npmi[-1:], last.token_npmi)


@pytest.mark.parametrize("low_memory", [False, True])
def test_nothing_makes_the_host_wait(fast_backend, dtype, low_memory):
    problem, arguments = head_problem(dtype=dtype), three_models([4, 2], [3, 3], dtype=dtype)
    resolve_backend(fast_backend, DEVICE)
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = problem.but(d_logprob=problem.d_loss / 2).solve(fast_backend, low_memory=low_memory)
        weights = npmi_weights(*arguments, backend=fast_backend).weights
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert results["d_weight"].any()
    assert weights.any()


def test_a_weighted_step_replays_as_a_cuda_graph(fast_backend, dtype):
    problem, c = head_problem(24, dtype=dtype), torch.tensor(0.1, device=DEVICE)
    weight = problem.weight.requires_grad_()

    def step():
        scores = linear_cross_entropy(
            problem.hidden, weight, problem.bias, problem.target, label_smoothing=0.1, backend=fast_backend
        )
        tm, mask = scores.logprob.view(4, 6), problem.target.view(4, 6) != PAD
        weights = npmi_weights_from_logprobs(
            tm, tm.flip(1), tm, mask, mask, c=c, backend=fast_backend
        ).weights
        return torch.autograd.grad(scores.loss, weight, weights.flatten())[0]

    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    with torch.cuda.graph(graph, stream=side):
        replayed = step()
    c.fill_(0.9)
    problem.hidden.neg_()
    problem.target[10:] = PAD
    graph.replay()
    torch.testing.assert_close(replayed, step())


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_tensors_on_another_device_than_the_current(dtype):
    problem = head_problem(dtype=dtype)
    moved = {name: value.to("cuda:1") for name, value in vars(problem).items() if torch.is_tensor(value)}
    torch.testing.assert_close(
        problem.but(**moved).solve("triton"), problem.solve("triton"), check_device=False
    )
