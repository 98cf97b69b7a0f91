"""What can be checked before the first step."""

from functools import partial
from pathlib import Path

from onmt_npmi.backtranslation.pipeline import Pipeline
from onmt_npmi.jobs.processes import ask
from onmt_npmi.jobs.steps import Plan
from onmt_npmi.systems.preflight import check_training_keys


def check_recipe(pipeline: Pipeline, plan: Plan) -> None:
    check_training_keys(plan, [pipeline.path, pipeline.recipe.config])
    if pipeline.recipe.reverse_model and not all(map(plan.is_finished, plan.steps.values())):
        ask(partial(_open, pipeline.recipe.reverse_model))


def _open(model: Path) -> None:
    from onmt_npmi.models.model import load_model

    load_model(model, "cpu").tokenizer.encode_target("")
