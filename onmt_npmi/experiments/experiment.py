"""Variants x seeds, each trained, averaged, translated and evaluated."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onmt_npmi.errors import UserError
from onmt_npmi.experiments.design import Design
from onmt_npmi.jobs.schema import folder_names, locate, read_settings
from onmt_npmi.jobs.steps import Plan, Step
from onmt_npmi.systems import steps
from onmt_npmi.systems.results import Results, compare, read_curve, with_default_metrics
from onmt_npmi.systems.training import HISTORY, Config, read_config, training_step, whole_number


class Experiment:
    def __init__(self, path: Path, overrides: Config | None = None) -> None:
        """`overrides` are training keys that have the last word in every variant."""
        self.path, self.name, self.design = path, path.stem, read_settings(Design, path)
        self.overrides = overrides or {}
        if "seed" in self.overrides:
            raise UserError(f"--set cannot change the seed; use `seeds` in {path}")
        self.evaluation = with_default_metrics(self.design.evaluation)
        self.splits = ["valid", "test"] if self.design.test else ["valid"]
        self.runs = {  # variant -> seed -> folder
            name: {
                seed: self.design.out / folder / f"seed-{seed}"
                for seed in self.design.variants[name].seeds or self.design.seeds
            }
            for name, folder in folder_names(self.design.variants).items()
        }

    def steps(self) -> Iterator[Step]:
        """Every variant's first seed comes first, so that a faulty variant shows early."""
        if self.design.test:
            self.design.test.read()
        turns = [(turn, name, seed) for name, runs in self.runs.items() for turn, seed in enumerate(runs)]
        for _, name, seed in sorted(turns, key=lambda entry: entry[0]):
            yield from self._steps_of_run(self.runs[name][seed], self.config(name) | {"seed": seed})

    def results(self, plan: Plan) -> Results:
        """Of the runs that are finished."""
        rows: list[dict[str, Any]] = []
        for name, runs in self.runs.items():
            scored = {
                seed: {split: folder / f"evaluate-{split}" for split in self.splits}
                for seed, folder in runs.items()
            }
            finished = [
                {
                    "seed": seed,
                    **steps.read_scores(folders),
                    "curve": read_curve(runs[seed] / "train" / HISTORY),
                }
                for seed, folders in scored.items()
                if all(plan.is_finished(plan.steps[folder]) for folder in folders.values())
            ]
            settings = self.design.settings | self.design.variants[name].settings | self.overrides
            rows.append({"name": name, "settings": settings, "seeds": list(runs), "runs": finished})
        return compare("experiment", self.name, rows, self.evaluation)

    def config(self, variant: str) -> Config:
        design = self.design
        own = design.variants[variant].settings
        keys = ("variants", variant, "settings", "data") if "data" in own else ("settings", "data")
        place = "--set" if "data" in self.overrides else locate(self.path, *keys)
        config = read_config(design.config, design.settings, own, self.overrides, changed_at=place)
        last = whole_number(config, "train_steps", 100_000)  # OpenNMT-py's defaults
        interval = whole_number(config, "valid_steps", 10_000)
        if design.average.best and 0 < last < interval:
            raise UserError(
                f"'{variant}' would end at step {last:,}, before its first validation at {interval:,}, and "
                "so have no best checkpoint. Lower valid_steps, or use `average: {last: N}`"
            )
        config["keep_best"] = max(whole_number(config, "keep_best", 0), design.average.best or 1)
        if (kept := whole_number(config, "keep_checkpoint", -1)) >= 0:
            config["keep_checkpoint"] = max(kept, design.average.last or 1)
        return config

    def _steps_of_run(self, folder: Path, config: Config) -> Iterator[Step]:
        design = self.design
        yield training_step(folder / "train", config)
        yield Step(
            folder=folder / "average",
            action=steps.average,
            arguments={"run": folder / "train", **vars(design.average)},
        )
        search = {
            "model": folder / "average" / steps.AVERAGE,
            "decoding": design.decoding,
            "engine": design.engine,
        }
        sets = {"valid": steps.HeldOut.validation_of(config)} | ({"test": design.test} if design.test else {})
        for split, held_out in sets.items():
            translation = folder / f"translate-{split}"
            yield Step(folder=translation, action=steps.translate, arguments={**search, "held_out": held_out})
            yield steps.evaluation_step(folder / f"evaluate-{split}", translation, held_out, self.evaluation)
