"""Language models trained beforehand, and objectives from outside the package."""

import re

import pytest
import torch
import yaml

from onmt_npmi.checkpoints.format import load_checkpoint
from onmt_npmi.training.launch import train
from tests.conftest import ROOT
from tests.tiny import latest


@pytest.fixture(scope="module")
def pretrained(tiny, tmp_path_factory):
    """The shipped config, for a few steps on the tiny corpus."""
    folder = tmp_path_factory.mktemp("lm")
    config = (ROOT / "configs/multi30k-lm.yaml").read_text(encoding="utf-8")
    (folder / "lm.yaml").write_text(config.replace("data/multi30k", str(tiny.folder)), encoding="utf-8")
    steps = ["-train_steps", "2", "-valid_steps", "2", "-batch_size", "200", "-num_workers", "0"]
    train(["-config", str(folder / "lm.yaml"), "-save_model", str(folder / "lm"), *steps])
    return folder / "lm_step_2.pt"


@pytest.mark.parametrize("frozen", [False, True])
def test_lm_from_loads_a_model_of_another_size_and_a_resume_keeps_it_frozen(
    tiny, tmp_path, pretrained, frozen
):
    tiny.train(tmp_path, lm_from=str(pretrained), lm_frozen=frozen, train_steps=2)
    models = latest(tiny.train(tmp_path, resume=True, train_steps=4))["npmi"]["language_models"]
    before, after = (
        load_checkpoint(pretrained)["generator"]["weight"],
        models["target"]["generator"]["weight"],
    )
    assert torch.equal(before, after) == frozen
    torch.testing.assert_close(after, before, atol=0.05, rtol=0)
    assert models["source"]["generator"]["weight"].shape[1] == 16


def test_lm_from_takes_both_models_of_one_of_our_checkpoints(tiny, tiny_run, tmp_path):
    run = tiny.train(tmp_path, lm_from=str(tiny_run.last(1)[0]), lm_frozen=True, train_steps=1)
    for role, saved in latest(tiny_run)["npmi"]["language_models"].items():
        torch.testing.assert_close(latest(run)["npmi"]["language_models"][role]["model"], saved["model"])


def test_lm_from_refuses_another_vocabulary(tiny, tmp_path, pretrained):
    lines = (tiny.folder / "vocab.txt").read_text(encoding="utf-8").splitlines()
    (tmp_path / "reordered").write_text("\n".join(reversed(lines)), encoding="utf-8")
    with pytest.raises(SystemExit, match=r"lm_step_2\.pt has a different vocabulary"):
        tiny.train(tmp_path, lm_from=str(pretrained), src_vocab=str(tmp_path / "reordered"))


def test_the_manuals_own_objective(tiny, tmp_path, monkeypatch):
    page = (ROOT / "docs/custom-objectives.md").read_text(encoding="utf-8")
    (tmp_path / "focal.py").write_text(
        re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], encoding="utf-8"
    )
    keys = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.chdir(tmp_path)

    def bias(name, **keys):
        return latest(tiny.train(tmp_path / name, **keys))["generator"]["bias"]

    plain = bias("ce", objective="ce")
    assert torch.equal(bias("flat", **keys | {"focal_gamma": 0}), plain)
    assert not torch.equal(bias("focal", **keys), plain)
