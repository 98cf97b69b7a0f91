"""Faults known from other loss kernels, and the extremes of the number formats."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from npmi_kernels import linear_cross_entropy
from tests.kernels.problems import DEVICE, PAD, assert_as_accurate_as_torch, head_problem, normal


def test_inputs_are_unchanged(fast_backend, dtype):
    problem = head_problem(dtype=dtype).but(d_logprob=normal(21))
    before = {name: value.clone() for name, value in vars(problem).items() if torch.is_tensor(value)}
    problem.solve(fast_backend)
    assert all(torch.equal(getattr(problem, name), value) for name, value in before.items())


def test_lanes_past_the_vocabulary_stay_out_of_softmax_and_smoothing(fast_backend, dtype):
    problem = head_problem(tokens=7, vocabulary=1003, dtype=dtype)
    assert_as_accurate_as_torch(problem.but(bias=problem.bias - 20), fast_backend)


@pytest.mark.parametrize("tokens", [0, 1, 6])
def test_padding_alone_gives_zeros(backend, dtype, tokens):
    problem = head_problem(tokens=tokens, dtype=dtype).but(d_logprob=normal(tokens))
    results = problem.but(target=torch.full_like(problem.target, PAD)).solve(backend)
    assert not any(value.any() for value in results.values())


def test_padding_among_tokens_gets_zeros(backend, dtype):
    problem = head_problem(dtype=dtype)
    results = problem.solve(backend)
    for name in "logprob", "loss", "correct", "d_hidden":
        assert not results[name][problem.target == PAD].any(), name


def test_one_token(fast_backend, dtype):
    assert_as_accurate_as_torch(head_problem(tokens=1, dtype=dtype), fast_backend)


def test_strided_inputs(fast_backend, dtype):
    problem = head_problem(dtype=dtype)
    strided = problem.but(
        hidden=problem.hidden.T.contiguous().T,
        weight=torch.cat([problem.weight, problem.weight], 1)[:, :32],
        bias=problem.bias.repeat_interleave(2)[::2],
        target=problem.target.repeat_interleave(2)[::2],
    )
    torch.testing.assert_close(strided.solve(fast_backend), problem.solve(fast_backend))


def test_an_upstream_gradient_of_stride_zero(fast_backend, dtype):
    problem = head_problem(dtype=dtype)
    hidden = problem.hidden.clone().requires_grad_()
    layer = hidden, problem.weight, problem.bias
    linear_cross_entropy(
        *layer, problem.target, label_smoothing=0.1, backend=fast_backend
    ).loss.sum().backward()
    expected = problem.but(d_loss=torch.ones_like(problem.d_loss)).solve(fast_backend)["d_hidden"]
    torch.testing.assert_close(hidden.grad, expected)


@pytest.mark.parametrize("low_memory", [False, True])
def test_small_fp16_gradients_survive_under_a_loss_scale(fast_backend, low_memory):
    problem = head_problem().but(smoothing=0.0)
    rare = torch.arange(100, 203, device=DEVICE)  # their probabilities are below the smallest float16
    problem = problem.but(
        hidden=problem.hidden / 8,
        bias=problem.bias.index_fill(0, rare, -14),
        target=problem.target % 100,
        d_loss=torch.full_like(problem.d_loss, 65536 / 21),
    )
    ours, exact = problem.solve(fast_backend, torch.float16, low_memory=low_memory), problem.exact()
    assert exact["d_bias"][rare].max() / 65536 < 2**-25
    torch.testing.assert_close(ours["d_bias"][rare].double(), exact["d_bias"][rare], rtol=0.02, atol=0)
    assert (ours["d_weight"] - exact["d_weight"])[rare].norm() < 0.02 * exact["d_weight"][rare].norm()


@pytest.mark.parametrize("low_memory", [False, True])
def test_a_real_fp16_overflow_reaches_the_scaler(fast_backend, low_memory):
    problem = head_problem()
    results = problem.but(d_loss=problem.d_loss * 2**20).solve(
        fast_backend, torch.float16, low_memory=low_memory
    )
    assert not results["d_weight"].isfinite().all()
    assert not results["d_hidden"].isfinite().all()


@pytest.mark.parametrize(("offset", "scale"), [(-300, 1), (-52, 1), (40, 1), (130, 1), (0, 25), (-300, 25)])
def test_logits_far_from_zero_do_not_overflow(fast_backend, offset, scale):
    """The bfloat16 head stores exponentials: here its tiles disagree on a shift, and losses pass 88."""
    problem = head_problem(tokens=9, vocabulary=400, dtype=torch.bfloat16)
    ramp = torch.linspace(-scale, scale, 400, device=DEVICE).bfloat16()
    problem = problem.but(hidden=problem.hidden * scale, bias=problem.bias + ramp + offset)
    assert_as_accurate_as_torch(problem, fast_backend)


def assert_exact_in_bfloat16(problem):
    """Far from zero torch's own bfloat16 logits are too coarse to be a yardstick."""
    ours, exact = problem.solve("triton"), problem.exact()
    torch.testing.assert_close(ours["logprob"].double(), exact["logprob"], atol=1e-3, rtol=0)
    for name in "d_hidden", "d_weight", "d_bias":
        assert (ours[name] - exact[name]).norm() < 0.01 * exact[name].norm(), name


@pytest.mark.parametrize("bits", [-192, -64, 64, 192])
@pytest.mark.parametrize("high_token", [0, 299])
def test_tiles_on_both_sides_of_a_change_of_shift_all_count(triton_runs, monkeypatch, bits, high_token):
    """They are 2 ** -128 apart in scale, which is a denormal, and a GPU's exp2 returns 0 for those."""
    from npmi_kernels.triton_ops import exponentials

    monkeypatch.setitem(exponentials.SCORE, "TILES", 2)  # so that the last tile meets a running sum
    problem = head_problem(tokens=4, vocabulary=300, dtype=torch.bfloat16)
    bias = torch.full((300,), bits * math.log(2) - 1, device=DEVICE)
    bias[high_token] += 2
    assert_exact_in_bfloat16(problem.but(hidden=problem.hidden / 16, bias=bias.bfloat16()))


@settings(max_examples=8)
@given(st.integers(-3, 2), st.lists(st.floats(-4, 4), min_size=3, max_size=3), st.integers(-24, 16))
def test_any_tiles_near_a_change_of_shift_under_any_upstream_scale(triton_runs, change, offsets, scale):
    problem = head_problem(tokens=4, vocabulary=384, dtype=torch.bfloat16)
    bias = (128 * change + 64) * math.log(2) + torch.tensor(offsets, device=DEVICE).repeat_interleave(128)
    assert_exact_in_bfloat16(
        problem.but(hidden=problem.hidden / 4, bias=bias.bfloat16(), d_loss=problem.d_loss * 2.0**scale)
    )


@pytest.mark.parametrize("vocabulary", [128, 129])
def test_unwritten_memory_reaches_no_result(triton_runs, dtype, vocabulary, monkeypatch):
    new_empty = torch.Tensor.new_empty

    def poisoned(*args, **options):
        tensor = new_empty(*args, **options)
        return tensor.fill_(math.nan) if tensor.is_floating_point() else tensor

    monkeypatch.setattr(torch.Tensor, "new_empty", poisoned)
    results = head_problem(tokens=5, vocabulary=vocabulary, dtype=dtype).solve("triton")
    assert all(value.isfinite().all() for value in results.values())


@pytest.mark.parametrize("low", [-math.inf, -1e20, -1e9])
def test_tokens_ruled_out_by_their_bias(fast_backend, dtype, low):
    problem = head_problem(tokens=7, vocabulary=400, dtype=dtype).but(smoothing=0.0)
    problem.bias[100:] = torch.tensor(low).to(dtype)
    assert_as_accurate_as_torch(problem.but(target=problem.target % 100), fast_backend)


def test_a_nan_is_not_hidden(fast_backend, dtype):
    problem = head_problem(dtype=dtype)
    problem.weight[7, 3] = float("nan")
    assert problem.solve(fast_backend)["loss"][problem.target != PAD].isnan().all()


def test_triton_answers_an_id_outside_the_vocabulary_with_nan(triton_runs, dtype):
    problem = head_problem(dtype=dtype)
    problem.target[:2] = torch.tensor([203, -5])
    loss = problem.solve("triton")["loss"]
    assert loss[:2].isnan().all()
    assert loss[2:].isfinite().all()
