"""Each objective against values worked out from its formula."""

import math
import statistics

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence

from onmt_npmi.errors import UserError
from onmt_npmi.objectives import ScoredBatch, Settings
from onmt_npmi.objectives.registry import OBJECTIVES
from onmt_npmi.objectives.schedule import Schedule, default_tau


def scored(tm, target_lm, c=1.0, target=None):
    def pad(rows):
        return pad_sequence([torch.tensor(row, dtype=torch.float32) for row in rows], batch_first=True)

    mask = pad([[1] * len(row) for row in tm]).bool()
    ids = mask.long() if target is None else torch.tensor(target)
    return ScoredBatch(
        **{"source": ids, "target": ids, "source_mask": mask, "target_mask": mask},
        **{"tm": pad(tm).requires_grad_(), "target_lm": pad(target_lm), "source_lm": -5.0 * mask},
        **{"line": torch.arange(len(tm)), "step": torch.tensor(1), "c": torch.tensor(c)},
    )


def objective(name, counts=None, levels=("token", "sentence"), **options):
    kind = OBJECTIVES[name]
    defaults = {key: option.default for key, option in kind.options.items()}
    return kind(Settings(levels=levels, target_counts=counts, options=defaults | options))


# q = [3, 1] and [-1]: token z = +-sqrt(1.5) and 0; sentence z = +-1.
TM, LM, Z = [[-1.0, -2.0], [-3.0], []], [[-4.0, -3.0], [-2.0], []], math.sqrt(1.5)


@pytest.mark.parametrize(
    ("levels", "c", "expected"),
    [
        (("token", "sentence"), 1.0, [[(1 + 0.1 * Z) * 1.3, 1.3], [(1 - 0.1 * Z) * 0.7, 0]]),
        (("token",), 1.0, [[1 + 0.1 * Z, 1], [1 - 0.1 * Z, 0]]),
        (("sentence",), 1.0, [[1.3, 1.3], [0.7, 0]]),
        (("sentence",), 0.5, [[1.15, 1.15], [0.85, 0]]),
        (("token", "sentence"), 0.0, [[1.0, 1], [1, 0]]),
    ],
)
def test_cbmi(levels, c, expected):
    weights = objective("cbmi", levels=levels)(scored(TM, LM, c)).weights
    torch.testing.assert_close(weights, torch.tensor([*expected, [0, 0]]))


def test_cbmi_of_equal_scores_is_plain():
    weights = objective("cbmi")(scored([[-0.1] * 7, [-0.1] * 3], [[-0.8] * 7, [-0.8] * 3])).weights
    assert weights.tolist() == [[1] * 7, [1] * 3 + [0] * 4]


@given(st.lists(st.lists(st.integers(-80, 80), min_size=1, max_size=6), min_size=1, max_size=5))
def test_cbmi_matches_plain_python(rows):
    rows = [[value / 8 for value in row] for row in rows]

    def factor(value, values, scale):
        deviation = statistics.pstdev(values)
        return max(1 + scale * (value - statistics.mean(values)) / deviation, 0) if deviation else 1

    tokens, means = [q for row in rows for q in row], list(map(statistics.mean, rows))
    expected = [
        factor(q, tokens, 0.1) * factor(statistics.mean(row), means, 0.3) for row in rows for q in row
    ]
    batch = scored([[q - 10 for q in row] for row in rows], [[-10] * len(row) for row in rows])
    assert objective("cbmi")(batch).weights[batch.target_mask].tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("form", ["exponential", "chi_square"])
def test_frequency(form):
    f = [math.exp(-1.75 * n) * (n**2 if form == "chi_square" else 1) for n in (0.5, 1, 4)]
    frequency = objective("frequency", torch.tensor([0, 10, 20, 80]), frequency_form=form)
    weights = frequency(scored([[-1.0] * 4], [[-1.0] * 4], target=[[1, 2, 3, 0]])).weights
    assert weights[0].tolist() == pytest.approx([*(1 + (math.e - 1) * value / max(f) for value in f), 1])


def test_frequency_needs_counts():
    with pytest.raises(UserError, match="a count for each token"):
        objective("frequency", torch.zeros(4))


def test_margin_adds_its_term_and_drops_pairs_that_the_language_model_leads():
    tm, lm = [[0.9, 0.5], [0.2, 0.6]], [[0.1, 0.4], [0.7, 0.1]]
    batch = scored(*([[math.log(p) for p in row] for row in rows] for rows in (tm, lm)))
    terms = [
        [5 * (1 - p) * (1 - (p - q) ** 5) / 2 for p, q in zip(*rows, strict=True)]
        for rows in zip(tm, lm, strict=True)
    ]

    both, token = objective("margin")(batch), objective("margin", levels=("token",))(batch)
    assert (both.weights.tolist(), token.weights.tolist()) == ([[1, 1], [0, 0]], [[1, 1], [1, 1]])
    assert both.added_loss.item() == pytest.approx(sum(terms[0]))
    assert token.added_loss.item() == pytest.approx(sum(map(sum, terms)))
    assert (torch.autograd.grad(token.added_loss, batch.tm)[0] < 0).all()


def test_schedules():
    assert Schedule(kind="exponential")(55_174) == pytest.approx(0.3, abs=1e-5)
    assert Schedule(kind="exponential", origin=1000)(1000) == 0
    assert Schedule(kind="exponential", tau=default_tau(2500))(2500) == pytest.approx(0.28, abs=1e-3)
    assert [Schedule(kind="step", start=3)(step) for step in (2, 3, 4)] == [0, 1, 1]
