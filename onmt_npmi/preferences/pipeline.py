"""The steps of `onmt-npmi prefer`, in one folder that the same command resumes."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from onmt_npmi.checkpoints.export import export_pytorch
from onmt_npmi.checkpoints.stored import PYTORCH_FILE
from onmt_npmi.datasets.fine_tuning import require_tunable
from onmt_npmi.errors import UserError
from onmt_npmi.files import sole_writer_in, write_json
from onmt_npmi.jobs.runner import run_plan
from onmt_npmi.jobs.slots import Hardware
from onmt_npmi.jobs.steps import Plan, Step, read_json, set_aside
from onmt_npmi.models.model import Model
from onmt_npmi.models.pairs import language_model_roles
from onmt_npmi.preferences import samples, stages
from onmt_npmi.preferences.records import Preference, read_preferences, write_preferences
from onmt_npmi.preferences.selection import SKIPS, divide, usable
from onmt_npmi.progress import track
from onmt_npmi.systems.steps import write_lines
from onmt_npmi.systems.training import Config, split_tuning, whole_number
from onmt_npmi.text.corpora import require_rereadable
from onmt_npmi.text.lines import count_parallel, read_lines

logger = logging.getLogger(__name__)

RESULTS, RESULTS_VERSION = "prefer.json", 1

_STAGE = r"(stage|measure)-\d+"
_OUTPUTS = re.compile(rf"data|samples|{_STAGE}|model\..*|prefer\.json")


@dataclass(kw_only=True)
class PreferenceRun:
    model: Model
    out: Path  # absolute
    encoding: str = "utf-8"
    skipped: Counter[str] = field(default_factory=Counter)

    @classmethod
    def open(cls, model: Path, out: Path, inputs: Sequence[Path], encoding: str) -> "PreferenceRun":
        loaded, out = Model(model, "cpu"), out.absolute()
        require_tunable(loaded)
        taken = [path.resolve() for path in sorted(out.glob("*")) if _OUTPUTS.fullmatch(path.name)]
        for path in (loaded.path, *inputs):
            require_rereadable(path)
            path.stat()
            if any(map(path.resolve().is_relative_to, taken)):
                raise UserError(f"{path}: lies where this run writes; choose another folder for --out")
        if taken and not _version(out):
            raise UserError(
                f"{taken[0]}: exists, and `prefer` did not write it; choose another folder for --out"
            )
        return cls(model=loaded, out=out, encoding=encoding)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with sole_writer_in(self.out):
            path, version = self.out / RESULTS, _version(self.out)
            if not version:
                write_json(path, {"version": RESULTS_VERSION})  # which marks the folder as ours
            elif version > RESULTS_VERSION:
                raise UserError(f"{path}: format {version} needs a newer onmt-npmi")
            yield

    def copy_texts(self, name: str, paths: Sequence[Path]) -> list[Path]:
        """Checked copies in UTF-8, so that a step counts by the text, however it was saved."""
        if not paths:
            return []
        if not count_parallel(paths, self.encoding):
            raise UserError(f"{paths[0]}: has no lines")
        copies = [self.out / "data" / f"{name}.{side}" for side in ("src", "ref")[: len(paths)]]
        for path, copy in zip(paths, copies, strict=True):
            write_lines(copy, read_lines(path, self.encoding))
        return copies

    def sample(self, sampling: samples.Sampling, texts: list[Path]) -> Iterator[Preference]:
        """`texts` are the sources and any references."""
        if (sampling.rank_by in samples.MODEL_RANKINGS) == (len(texts) == 2):
            raise UserError(f"--rank-by {sampling.rank_by} {'takes no' if texts[1:] else 'needs'} --ref")
        if sampling.rank_by in samples.MODEL_RANKINGS:
            language_model_roles(self.model)  # or the lack would show only after a shard's sampling
        arguments = {"model": self.model.path.absolute(), "texts": texts, "sampling": sampling}
        steps = [
            Step(
                folder=self.out / "samples" / f"{shard + 1:04}",
                action=samples.sample_preferences,
                arguments={**arguments, "shard": shard},
            )
            for shard in range(math.ceil(count_parallel(texts) / samples.SHARD_LINES))
        ]
        run_plan(Plan(steps), Hardware()).exit_unless_complete()
        for step in steps:
            self.skipped.update(read_json(step.folder / samples.SKIPPED))
        return (each for step in steps for each in read_preferences(step.folder / samples.PREFERENCES))

    def tune(
        self,
        preferences: Iterable[Preference],
        settings: stages.Tuning,
        *,
        stage_count: int,
        held_out: float,
        valid: list[Path],
        overrides: Config,
    ) -> dict[str, Any]:
        """Write the tuned model, and return the results."""
        kept = list(usable(track(preferences, "Reading preferences"), self.model.tokenizer, self.skipped))
        logger.info(f"Preferences: {len(kept):,} usable.")
        for cause, wording in SKIPS.items():
            if self.skipped[cause]:
                logger.info(f"Skipped: {self.skipped[cause]:,} that {wording}.")
        held, parts = divide(kept, stages=stage_count, held_out=held_out, seed=settings.seed)
        held_path = self._store("held-out", held)

        overrides, speed = split_tuning(overrides)
        models, steps = [self.model.path.absolute()], []
        for number, part in enumerate(parts, start=1):
            data = {"model": models[-1], "preferences": self._store(f"stage-{number}", part)}
            steps.append(
                Step(
                    folder=self.out / f"stage-{number}",
                    action=stages.tune,
                    arguments={**data, "settings": settings, "overrides": overrides},
                    tuning={"speed": speed},
                    ranks=max(1, whole_number(overrides, "world_size", 1)),
                )
            )
            models.append(steps[-1].folder / PYTORCH_FILE)
        measures = [
            Step(
                folder=self.out / f"measure-{number}",
                action=stages.measure,
                arguments={"model": model, "held_out": held_path, "valid": valid},
            )
            for number, model in enumerate(models)
        ]
        plan = Plan([*steps, *measures])
        for folder in sorted(self.out.iterdir()):
            if re.fullmatch(_STAGE, folder.name) and folder not in plan.steps:  # of a run with more stages
                set_aside(folder)
        run_plan(plan, Hardware(jobs=1)).exit_unless_complete()

        export_pytorch(models[-1], self.out / PYTORCH_FILE)
        results = {
            "version": RESULTS_VERSION,
            "preferences": {"held_out": len(held), "stages": [len(part) for part in parts]},
            "skipped": {cause: self.skipped[cause] for cause in SKIPS},
            "models": _compare([step.folder for step in measures]),
        }
        write_json(self.out / RESULTS, results)
        return results

    def _store(self, name: str, preferences: list[Preference]) -> Path:
        write_preferences(path := self.out / "data" / f"{name}.jsonl", preferences)
        return path


def _version(out: Path) -> int:
    """Of the results in `out`; 0 if it has none, or a user's own file of that name."""
    found = read_json(out / RESULTS) if (out / RESULTS).exists() else None
    return found["version"] if isinstance(found, dict) and type(found.get("version")) is int else 0


def _compare(folders: list[Path]) -> list[dict[str, Any]]:
    """For the untuned model, stage 0, and for each later one."""
    leads = [np.load(folder / stages.LIKELIHOODS) @ (1, -1) for folder in folders]  # each [preferences]
    return [
        {
            "stage": stage,
            "accuracy": float((lead > 0).mean()) if len(lead) else None,
            "reward_accuracy": float((lead > leads[0]).mean()) if len(lead) and stage else None,
            **read_json(folder / stages.SCORES),
        }
        for stage, (folder, lead) in enumerate(zip(folders, leads, strict=True))
    ]
