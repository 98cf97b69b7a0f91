"""`step-folders.tar.gz` holds an experiment and a back-translation as the first release finished them.

Their inputs are whole. Of the outputs, logs, configs, caches and figures are left out, and models are empty files.
Never make it again.
"""

import json
import tarfile
from dataclasses import is_dataclass
from pathlib import Path

import pytest

from onmt_npmi.backtranslation.pipeline import Pipeline
from onmt_npmi.experiments.experiment import Experiment
from onmt_npmi.jobs.fingerprints import PINNED_FIELDS, PINNED_NAMES
from onmt_npmi.jobs.steps import Plan
from tests.inference.toy import run_command

RECIPES = [("experiment", "experiment", Experiment), ("backtranslate", "backtranslation", Pipeline)]


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("step-folders.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def unfinished(recipe):
    plan = Plan(recipe.steps())
    return [step.folder.name for step in plan.steps.values() if not plan.is_finished(step)]


def cells(table):
    return [cell.strip() for line in table.splitlines() if line.strip("|-: ") for cell in line.split("|")]


@pytest.mark.parametrize(("command", "name", "kind"), RECIPES)
def test_nothing_is_left_to_do_and_the_figures_are_the_same(command, name, kind):
    assert unfinished(kind(Path(f"{name}.yaml"))) == []
    stored = Path(name, f"{name}.json")
    results, table = json.loads(stored.read_text()), stored.with_suffix(".md").read_text()
    assert cells(run_command(command, stored)) == cells(f"{table}\n")
    stored.unlink()
    run_command(command, f"{name}.yaml")
    rounded = {"parse_float": lambda number: round(float(number), 9)}
    assert json.loads(stored.read_text(), **rounded) == json.loads(json.dumps(results), **rounded)

    with Path("de").open("a") as corpus:
        corpus.write(" ")
    assert "train" in unfinished(kind(Path(f"{name}.yaml")))


def test_the_folders_hold_every_kind_of_step_and_all_that_they_take_is_pinned():
    steps = [step for _, name, kind in RECIPES for step in kind(Path(f"{name}.yaml")).steps()]
    assert len({PINNED_NAMES[step.action] for step in steps}) == 12
    assert {type(value) for step in steps for value in step.arguments.values() if is_dataclass(value)} <= set(
        PINNED_FIELDS
    )
