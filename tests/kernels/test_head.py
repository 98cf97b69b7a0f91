import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from npmi_kernels import fused, linear_cross_entropy
from tests.kernels.problems import DEVICE, PAD, assert_as_accurate_as_torch, head_problem, normal


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(fused, "CHUNK_ELEMENTS", {"cpu": 1, "gpu": 1})  # 16 rows


def test_loss_and_logprob_are_those_of_torch(backend):
    problem = head_problem()
    logits = functional.linear(problem.hidden, problem.weight, problem.bias)
    ours = problem.solve(backend)
    for name, sign, smoothing in ("loss", 1, 0.1), ("logprob", -1, 0.0):
        expected = functional.cross_entropy(
            logits, problem.target, ignore_index=PAD, label_smoothing=smoothing, reduction="none"
        )
        torch.testing.assert_close(ours[name], sign * expected)


def test_each_token_is_weighed_by_its_own_weight(fast_backend, dtype):
    assert_as_accurate_as_torch(head_problem(dtype=dtype), fast_backend)


def test_without_bias_or_smoothing(fast_backend, dtype):
    assert_as_accurate_as_torch(head_problem(dtype=dtype).but(bias=None, smoothing=0.0), fast_backend)


@pytest.mark.parametrize("with_loss", [True, False])
def test_the_plain_logprob_is_differentiable(fast_backend, dtype, with_loss):
    problem = head_problem(dtype=dtype).but(d_logprob=normal(21, seed=9))
    assert_as_accurate_as_torch(problem if with_loss else problem.but(d_loss=None), fast_backend)


def test_correct_marks_the_top_token(backend, dtype):
    problem = head_problem(dtype=dtype)
    ranked = functional.linear(problem.hidden.double(), problem.weight.double(), problem.bias.double()).topk(
        2
    )
    best = torch.arange(21, device=DEVICE) % 2 == 0
    target = ranked.indices[:, 0].where(best, ranked.indices[:, 1])
    clear = ranked.values[:, 0] - ranked.values[:, 1] > 0.1
    correct = problem.but(target=target).solve(backend)["correct"]
    assert clear.sum() > 10
    assert torch.equal(correct[clear], (best & (target != PAD))[clear])


def test_low_memory_mode(fast_backend, dtype, small_chunks):
    problem = head_problem(dtype=dtype).but(d_logprob=normal(21))
    assert_as_accurate_as_torch(problem, fast_backend, low_memory=True)


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("half_hidden", [True, False])
def test_autocast(fast_backend, half, half_hidden):
    problem = head_problem()
    if half_hidden:
        problem = problem.but(hidden=problem.hidden.to(half))
    ours = assert_as_accurate_as_torch(problem, fast_backend, autocast=half)
    assert not torch.allclose(ours["loss"], problem.exact()["loss"].float(), rtol=1e-6, atol=1e-6)


def test_no_grad_gives_the_same_scores(fast_backend, dtype, small_chunks):
    problem = head_problem(dtype=dtype)
    layer = problem.hidden, problem.weight.clone().requires_grad_(), problem.bias
    with torch.no_grad():
        scores = linear_cross_entropy(*layer, problem.target, label_smoothing=0.1, backend=fast_backend)
    assert not scores.loss.requires_grad
    torch.testing.assert_close(scores.loss, problem.solve(fast_backend)["loss"])


def test_a_second_backward_gives_the_same_gradients(fast_backend, dtype):
    problem = head_problem(dtype=dtype)
    hidden = problem.hidden.requires_grad_()
    loss = linear_cross_entropy(
        hidden, problem.weight, problem.bias, problem.target, backend=fast_backend
    ).loss
    first, second = (torch.autograd.grad(loss.sum(), hidden, retain_graph=True) for _ in range(2))
    torch.testing.assert_close(first, second)


def test_a_pad_id_outside_the_vocabulary(backend, dtype):
    problem = head_problem(dtype=dtype)
    ignored = problem.but(target=problem.target.where(problem.target != PAD, -100), pad_id=-100)
    torch.testing.assert_close(ignored.solve(backend), problem.solve(backend))


def test_more_than_one_tile_each_way(fast_backend, dtype):
    problem = head_problem(tokens=131, vocabulary=528, size=72, dtype=dtype)
    problem.target[5:120] = PAD  # spares the interpreter
    assert_as_accurate_as_torch(problem, fast_backend)


@settings(max_examples=6)
@given(st.integers(1, 10), st.integers(3, 300), st.integers(1, 70), st.sampled_from([0.0, 0.1, 1.0]))
def test_any_shape(fast_backend, tokens, vocabulary, size, smoothing):
    for dtype, tolerance in (torch.float32, 2e-5), (torch.bfloat16, 0.05):
        problem = head_problem(tokens, vocabulary, size, dtype).but(smoothing=smoothing)
        ours, exact = problem.solve(fast_backend), problem.exact()
        for name in exact.keys() - {"correct"}:
            torch.testing.assert_close(ours[name].double(), exact[name], atol=2 * tolerance, rtol=tolerance)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p.but(hidden=p.hidden[None]), r"\[N, d\] and \[V, d\]"),
        (lambda p: p.but(target=p.target[1:]), "21 integer ids"),
        (lambda p: p.but(bias=p.bias[1:]), r"bias must be \[203\]"),
        (lambda p: p.but(smoothing=1.5), "between 0 and 1"),
        (lambda p: p.but(hidden=p.hidden.half()), "outside autocast"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        change(head_problem()).solve("torch")


def test_two_heads_alive_at_once_keep_their_own_buffers():
    problems = head_problem(seed=0), head_problem(seed=7)
    states = [problem.hidden.requires_grad_() for problem in problems]
    losses = [
        linear_cross_entropy(p.hidden, p.weight, p.bias, p.target, label_smoothing=0.1, backend="torch").loss
        for p in problems
    ]
    gradients = torch.autograd.grad(losses, states, [problem.d_loss for problem in problems])
    torch.testing.assert_close(
        list(gradients), [problem.solve("reference")["d_hidden"] for problem in problems]
    )
