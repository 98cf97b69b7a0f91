import pytest

from onmt_npmi.checkpoints.format import load_checkpoint
from onmt_npmi.checkpoints.run import Run
from onmt_npmi.checkpoints.stored import StoredModel
from onmt_npmi.errors import UserError
from onmt_npmi.text.config import read_yaml
from onmt_npmi.training.launch import train
from tests.conftest import ROOT
from tests.tiny import weights


@pytest.fixture
def adapt(prepare, tiny):
    def adapt(model, out, *options):
        files = ["--src", tiny.folder / "test.de", "--tgt", tiny.folder / "test.en"]
        return prepare("custom", *files, "--model", model, "--out", out, *options)

    return adapt


@pytest.mark.parametrize("kind", ["checkpoint", "average", "stock"])
def test_fine_tuning_starts_from_the_model_s_weights_and_tokenizer_at_step_0(
    adapt, tiny, tiny_run, tmp_path, kind
):
    model, files = tiny_run.last(1)[0], []
    if kind == "average":
        model = ROOT / "tests/released/checkpoints/average.pt"
        files = ["--src", model.with_name("train.en"), "--tgt", model.with_name("train.de")]
    if kind == "stock":
        data = {"train": tiny.corpus("train", src_prefix="Hund", tgt_prefix="")}
        keys = {"data": data, "transforms": ["prefix", "sentencepiece"], "optim": "sgd", "train_steps": 3}
        model = tiny.train(tmp_path / "stock", objective=None, **keys).last(1)[0]
    adapt(model, tmp_path, "--steps", 2, *files)
    train(["-config", str(tmp_path / "train.yaml")])

    old, new = StoredModel(model), StoredModel(Run.find(tmp_path / "run").last(1)[0])
    assert new.extension.step == 2
    assert (new.tokenization, new.checkpoint["vocab"]) == (old.tokenization, old.checkpoint["vocab"])
    before, after = (weights(load_checkpoint(each.path), language_models=False) for each in (old, new))
    assert 0 < max((after[name] - before[name]).abs().max() for name in before) < 0.02


def test_old_data_is_mixed_in_without_its_leaks(adapt, tiny, tiny_run, tmp_path):
    old = ["--old-src", tiny.folder / "train.de", "--old-tgt", tiny.folder / "train.en"]
    valid = ["--valid-src", tmp_path / "v.de", "--valid-tgt", tmp_path / "v.en"]
    for side in ("de", "en"):
        (tmp_path / f"v.{side}").write_bytes((tiny.folder / f"train.{side}").read_bytes().splitlines()[0])
    assert "1  share their source with the validation set; dropped" in adapt(
        tiny_run.last(1)[0], tmp_path, *old, *valid
    )
    data = read_yaml(tmp_path / "train.yaml")["data"]
    assert data["old"]["weight"] == data["train"]["weight"]
    assert data["old"]["path_src"] == str(tmp_path / "old.src")


def test_what_cannot_be_fine_tuned_is_refused(adapt, tiny_run, tmp_path):
    with pytest.raises(UserError, match="remove --vocab-size"):
        adapt(tiny_run.last(1)[0], tmp_path, "--vocab-size", 100)
    with pytest.raises(UserError, match="name the checkpoint that it was made from"):
        adapt(ROOT / "tests/released/checkpoints/ctranslate2", tmp_path)
    (tmp_path / "run").mkdir()
    (tmp_path / "run/model_step_60.pt").write_bytes(tiny_run.last(1)[0].read_bytes())
    with pytest.raises(UserError, match="where the new run would be saved"):
        adapt(tmp_path / "run/model_step_60.pt", tmp_path)
