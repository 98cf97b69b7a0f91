import pytest
import torch

from onmt_npmi.data.weights import read_weights
from onmt_npmi.errors import UserError
from onmt_npmi.text.lines import read_lines
from tests.tiny import latest, weights


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "lines",
    [["1", " 0,5\r", "0"], ["line\tnpmi\tquality", "1\t9\t1", "2\t9\t5e-1", "3\tnan\t0"]],
    ids=["plain", "table"],
)
def test_weights_come_from_a_plain_file_or_a_table(tmp_path, lines):
    assert read_weights(write(tmp_path / "weights", lines), 3).tolist() == [1, 0.5, 0]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["1"], "has 1 weights, but its corpus has 2 lines"),
        (["1", "-1"], "weights:2: the weight '-1'"),
        (["1", ""], "weights:2: the weight ''"),
        (["0", "0"], "every weight is 0"),
        (["line,quality", "2,1", "1,1"], "weights:2: expected the row of line 1"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, lines, message):
    with pytest.raises(UserError, match=message):
        read_weights(write(tmp_path / "weights", lines), 2)


def test_a_weight_reaches_its_own_line_and_no_other_corpus(tiny, tmp_path):
    """One of two corpora, with a blank line, trains by its file as an objective does that weighs by line number."""
    objective = tmp_path / "by_line.py"
    objective.write_text(
        "from onmt_npmi import Objective, Weighting\n"
        "class ByLine(Objective):\n"
        "    def forward(self, batch):\n"
        "        line = batch.line[:, None]\n"
        "        return Weighting(weights=(line % 3 / 2).where(line > 20, 1) * batch.target_mask)\n"
    )
    sides = {
        f"path_{key}": str(write(tmp_path / name, ["", *list(read_lines(tiny.folder / name))[1:]]))
        for key, name in (("src", "train.de"), ("tgt", "train.en"))
    }
    path = write(tmp_path / "weights", [line % 3 / 2 if line > 20 else 1 for line in range(1, 301)])

    def train(name, objective, **keys):
        data = {"other": tiny.corpus("test", weight=1), "train": {**sides, "weight": 1, **keys}}
        return weights(latest(tiny.train(tmp_path / name, objective=objective, data=data, train_steps=3)))

    by_file = train("file", "ce", path_weights=str(path))
    torch.testing.assert_close(by_file, train("objective", f"{objective}:ByLine"), atol=0, rtol=0)
    assert any(not torch.equal(value, by_file[name]) for name, value in train("plain", "ce").items())
