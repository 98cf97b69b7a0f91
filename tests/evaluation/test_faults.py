import pytest

from onmt_npmi.evaluation import faults
from onmt_npmi.evaluation.measurement import Texts
from onmt_npmi.evaluation.settings import EvaluationSettings


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("The the the", True),
        ("A man in a red shirt in a red shirt in a red shirt.", True),
        ("Ein Fußballballballballspieler", True),
        ("他在公园里在公园里在公园里", True),
        ("A very very old man...", False),
        ("It cost 1,000,000 crowns.", False),
        ("A red hat, a red shirt and a red bag.", False),
        ("", False),
    ],
)
def test_loops(line, expected):
    assert faults.is_looping(line) == expected


@pytest.mark.parametrize(
    ("line", "source", "expected"),
    [
        ("ein Hund rennt .", "Ein Hund rennt.", True),
        ("the b c d e f g h i j", "a b c d e f g h i j", True),
        ("Ein Hund runs.", "Ein Hund rennt.", False),
        ("Berlin", "Berlin ist groß.", False),
        ("", "", False),
    ],
)
def test_copies(line, source, expected):
    assert faults.is_copy(line, source) == expected


@pytest.mark.parametrize("fault", [faults.empty, faults.copied, faults.looping])
def test_what_a_reference_does_is_no_fault(fault):
    lines = ["", "FC Porto", "Run, run, run, run!"]
    sources = ["", "FC Porto", "Lauf!"]
    for references, count in (([["a", "b", "c"]], 1), ([["a", "b", "c"], lines], 0)):
        texts = Texts(sources=sources, references=references, systems={"mine": lines})
        assert fault(texts, EvaluationSettings()).statistics["mine"][:, 0].sum() == count
