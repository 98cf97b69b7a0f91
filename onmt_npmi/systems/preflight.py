"""Refuses a misspelt training key at once. Its run might otherwise not start for hours."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from onmt_npmi.errors import UserError
from onmt_npmi.jobs.processes import ask
from onmt_npmi.jobs.schema import key_lines
from onmt_npmi.jobs.steps import Plan
from onmt_npmi.systems.training import Config, train
from onmt_npmi.text.config import describe_unknown_key


def check_training_keys(plan: Plan, files: Sequence[Path]) -> None:
    """`files` are the YAML files that the plan's configs were made from."""
    waiting = (step for step in plan.steps.values() if step.action is train and not plan.is_finished(step))
    if configs := {step.folder: step.arguments["config"] for step in waiting}:
        ask(partial(_check, configs, files))


def _check(configs: dict[Path, Config], files: Sequence[Path]) -> None:
    from onmt_npmi.training.launch import training_keys

    unknown: dict[str, tuple[Path, str]] = {}  # key -> a run that has it, and the complaint
    for folder, config in configs.items():
        try:
            known = training_keys(str(config.get("objective", "ce")))
        except UserError as error:
            raise UserError(f"{folder}: {error}") from None
        for key in sorted(config.keys() - known - unknown.keys()):
            unknown[key] = folder, describe_unknown_key(key, known)
    for path in files:
        for key, line in key_lines(path):
            if key in unknown:
                raise UserError(f"{path}:{line}: {unknown[key][1]}")
    if unknown:  # given by --set, or made by swapping a config's sides
        folder, complaint = next(iter(unknown.values()))
        raise UserError(f"{folder}: {complaint}")
