"""What can be checked, and shown, before the first step."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from onmt_npmi.backtranslation.configs import describe_training
from onmt_npmi.backtranslation.pipeline import Pipeline
from onmt_npmi.jobs.processes import ask
from onmt_npmi.jobs.steps import Plan, Step
from onmt_npmi.systems.preflight import check_training_keys
from onmt_npmi.systems.tables import Table
from onmt_npmi.text.lines import count_lines


def check_recipe(pipeline: Pipeline, plan: Plan) -> None:
    check_training_keys(plan, [pipeline.path, pipeline.recipe.config])
    if pipeline.recipe.reverse_model and not all(map(plan.is_finished, plan.steps.values())):
        ask(partial(_open, pipeline.recipe.reverse_model))


def describe_plan(pipeline: Pipeline, plan: Plan) -> str:
    """It reads the monolingual text through, so that a fault in it shows too."""
    out, text = pipeline.recipe.out, pipeline.recipe.monolingual
    groups: dict[str, list[Step]] = defaultdict(list)
    for folder, step in plan.steps.items():
        groups[re.sub(r"/(shard|part)-\d+$", "", str(folder.relative_to(out)))].append(step)
    lines = [["folder", "work", "steps left"]]
    for name, steps in groups.items():
        first, left = steps[0], sum(not plan.is_finished(step) for step in steps)
        work = describe_training(first.arguments["config"]) if first.ranks else first.action.__name__
        lines.append([name, work.replace("_", " "), f"{left} of {len(steps)}"])
    read = dict.fromkeys(
        path for folder in pipeline.monolingual.values() for path in plan.steps[folder].arguments["texts"]
    )
    sizes = [f"{path} has {count_lines(path, text.encoding, 'cut'):,} lines." for path in read]
    waiting = [step for step in plan.steps.values() if not plan.is_finished(step)]
    trainings = sum(bool(step.ranks) for step in waiting)
    total = (
        f"Left to do in {out}: {len(waiting)} of {len(plan.steps)} steps, {trainings} of them training runs."
    )
    return "\n".join([Table(lines=lines).markdown(), *sizes, total])


def _open(model: Path) -> None:
    from onmt_npmi.models.model import load_model

    load_model(model, "cpu").tokenizer.encode_target("")
