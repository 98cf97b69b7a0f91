import json
import math
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence

from npmi_kernels import npmi_weights, npmi_weights_from_logprobs
from tests.kernels.problems import DEVICE, PAD, mask_of, normal, three_models

CASES = json.loads((Path(__file__).parents[1] / "cases" / "npmi_weights.json").read_text())


def padded(rows, filling=0.0):
    return pad_sequence([torch.tensor(row) for row in rows], True, filling).to(DEVICE)


def weigh(tm, tlm, slm, backend, **options):
    """From ragged lists. NaN on the padding shows any use of it."""
    masks = (mask_of([len(row) for row in rows]) for rows in (tm, slm))
    logprobs = (padded(rows, math.nan) for rows in (tm, tlm, slm))
    return npmi_weights_from_logprobs(*logprobs, *masks, backend=backend, **options)


def random_logprobs(target_lengths, source_lengths, seed=0):
    target_mask, source_mask = mask_of(target_lengths), mask_of(source_lengths)
    masks = target_mask, target_mask, source_mask
    return *(-3 * normal(*mask.shape, seed=seed + i).abs() for i, mask in enumerate(masks)), *masks[1:]


def assert_matches_float64(function, arguments, backend, **options):
    ours = function(*arguments, backend=backend, **options)
    wide = [value.double() if value.is_floating_point() else value for value in arguments]
    exact = function(*wide, backend="reference", **options)
    torch.testing.assert_close(ours, exact, atol=2e-5, rtol=2e-4, check_dtype=False)
    assert [value.dtype for value in ours] == 3 * [torch.float32] + [torch.bool]
    return ours


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_known_cases(backend, case):
    ours = weigh(case["tm"], case["tlm"], case["slm"], backend, c=case["c"], cap=case["cap"])
    expected = padded(case["weights"]), padded(case["token_npmi"]), padded([case["sentence_npmi"]])[0]
    torch.testing.assert_close(ours[:3], expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (["token"], [[1.0, 0.5], [1.5]]),
        (["sentence"], [[0.5, 0.5], [1.5]]),
        (["token", "sentence"], [[0.5, 0.5], [2.5]]),
        ([], [[1.0, 1.0], [1.0]]),
    ],
)
def test_levels_worked_by_hand(backend, levels, expected):
    # Token scores 1/4, -1/3 and 1/2, so relative 1, 0 and 2; sentence scores 0 and 1/2, so relative 0 and 2.
    tm, tlm, slm = [[-1.0, -1.0], [-1.0]], [[-2.0, 0.0], [-3.0]], [[-3.0], [-3.0]]
    torch.testing.assert_close(weigh(tm, tlm, slm, backend, c=0.5, levels=levels).weights, padded(expected))


def test_guarded_marks_the_scores_that_a_guard_changed(backend):
    # Unguarded, these would be 0.40, 0.66, 1.90, -2.11 and -0.68.
    ours = weigh([5 * [-0.1], [-1.0]], [5 * [-4.1], [-2.0]], [[-10.0], [-5.0]], backend, c=0.6)
    assert ours.guarded.tolist() == [[False, False, True, True, True], 5 * [False]]


@pytest.mark.parametrize(("cap", "largest"), [(None, 20), (0, 20), (10, 10)])
def test_the_cap_can_be_switched_off(backend, cap, largest):
    ours = weigh([[-1.0] + 19 * [-2.0]], [20 * [-2.0]], [[-9.0]], backend, c=1, cap=cap)
    assert ours.weights.max().item() == pytest.approx(largest)


def test_c_may_be_a_tensor(backend):
    arguments = random_logprobs([3, 5], [4, 2])
    given_as = (
        npmi_weights_from_logprobs(*arguments, c=c, backend=backend) for c in (0.3, torch.tensor(0.3))
    )
    torch.testing.assert_close(*given_as)


def test_c_of_zero_gives_weights_of_exactly_one(backend):
    arguments = random_logprobs([3, 5], [4, 2])
    assert torch.equal(
        npmi_weights_from_logprobs(*arguments, c=0, backend=backend).weights, arguments[3].float()
    )


@pytest.mark.parametrize("length", [1, 127, 128, 129, 1025])
def test_sentences_longer_than_a_block(backend, length):
    tm, tlm, slm, *masks = random_logprobs([length, (length + 1) // 2], [length // 3 + 1, length])
    assert_matches_float64(npmi_weights_from_logprobs, (tm, tlm, slm - 3, *masks), backend, c=0.6)


@settings(max_examples=10)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=5), st.integers(0, 99))
def test_any_lengths_including_none(backend, lengths, seed):
    arguments = random_logprobs(*zip(*lengths, strict=True), seed)
    ours = assert_matches_float64(npmi_weights_from_logprobs, arguments, backend, c=0.6)
    real = arguments[3]
    assert ((ours.weights[real] > 0.399) & (ours.weights[real] < 6.401)).all()
    assert not ours.weights[~real].any()


def test_a_nan_from_any_model_reaches_the_weights(backend):
    for model in range(3):
        arguments = random_logprobs([3, 5], [4, 2])
        arguments[model][0, 0] = math.nan
        assert npmi_weights_from_logprobs(*arguments, c=0.6, backend=backend).weights[1].isnan().all()


@pytest.mark.parametrize("vocabularies", [(3, 7), (1003, 64), (4099, 2048)])
def test_from_logits_near_minus_twenty(backend, dtype, vocabularies):
    *logits, target, source = three_models([4, 0, 1], [2, 0, 3], vocabularies, dtype)
    arguments = *(values - 20 for values in logits), target, source
    before = [value.clone() for value in arguments]
    assert_matches_float64(npmi_weights, arguments, backend)
    assert all(map(torch.equal, arguments, before))


def test_a_batch_of_padding_gives_zeros(backend):
    *logits, target, source = three_models([2, 2], [2, 2])
    ours = npmi_weights(*logits, target.fill_(PAD), source.fill_(PAD), backend=backend)
    assert not any(value.any() for value in ours)


def test_strided_inputs(backend):
    tm, tlm, slm, target, source = three_models([4, 2], [3, 3])
    strided = (
        torch.cat([tm, tm[:, :1]], 1)[:, :-1],
        tlm.transpose(0, 1).contiguous().transpose(0, 1),
        slm.transpose(1, 2).contiguous().transpose(1, 2),
        target.repeat_interleave(2, 0)[::2],
        source.T.contiguous().T.int(),
    )
    expected = npmi_weights(tm, tlm, slm, target, source, backend=backend)
    torch.testing.assert_close(npmi_weights(*strided, backend=backend), expected)


@pytest.mark.parametrize("vocabulary", [100_000, 400_000])
def test_logits_larger_than_a_chunk(vocabulary):
    assert_matches_float64(npmi_weights, three_models([4, 1, 3], [2, 2, 1], (vocabulary, 9)), "torch")


def test_weights_are_detached(backend):
    tm, *rest = three_models([2], [2])
    assert not npmi_weights(tm.requires_grad_(), *rest, backend=backend).weights.requires_grad


@pytest.mark.parametrize(
    ("options", "message"),
    [({"c": 2}, "between 0 and 1"), ({"cap": -1}, "negative"), ({"levels": "token"}, "collection")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        npmi_weights(*three_models([2], [2]), **options)


def test_mismatched_shapes_are_named():
    tm, tlm, slm, target, source = three_models([3, 2], [2, 2])
    with pytest.raises(ValueError, match=r"tlm_logits is \[2, 2, 53\]"):
        npmi_weights(tm, tlm[:, 1:], slm, target, source)
    with pytest.raises(ValueError, match="B = 2"):
        npmi_weights(tm, tlm, slm[:1], target, source[:1])
