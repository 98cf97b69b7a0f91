"""The keys of an experiment file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onmt_npmi.errors import UserError
from onmt_npmi.evaluation.settings import EvaluationSettings
from onmt_npmi.jobs.schema import folder_names
from onmt_npmi.systems.steps import Engine, HeldOut
from onmt_npmi.translation.decoding import Decoding


@dataclass(frozen=True, kw_only=True)
class Variant:
    settings: dict[str, Any] = field(default_factory=dict)  # keys of `onmt_train`
    seeds: list[int] | None = None

    def __post_init__(self) -> None:
        _check_seeds(self.seeds, self.settings)


@dataclass(frozen=True, kw_only=True)
class Averaging:
    best: int | None = None  # by the training config's `best_metric`
    last: int | None = None

    def __post_init__(self) -> None:
        if (self.best is None) == (self.last is None) or (self.best or self.last or 0) < 1:
            raise UserError("average takes either `best: N` or `last: N`, with N above 0")


@dataclass(frozen=True, kw_only=True)
class Design:
    config: Path
    out: Path
    variants: dict[str, Variant]  # the first is the baseline
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: list[int] = field(default_factory=lambda: [1])
    test: HeldOut | None = None
    average: Averaging = field(default_factory=lambda: Averaging(best=1))
    engine: Engine = "pytorch"
    decoding: Decoding = field(default_factory=Decoding)
    evaluation: EvaluationSettings = field(default_factory=EvaluationSettings)

    def __post_init__(self) -> None:
        if not self.variants:
            raise UserError("variants must name at least one variant")
        folder_names(self.variants)
        _check_seeds(self.seeds, self.settings)


def _check_seeds(seeds: list[int] | None, settings: dict[str, Any]) -> None:
    if seeds is not None and (not seeds or min(seeds) < 1 or len(set(seeds)) < len(seeds)):
        raise UserError(f"seeds must be different numbers above 0, such as [1, 2, 3], not {seeds}")
    if "seed" in settings:
        raise UserError("settings cannot hold `seed`; use `seeds`")
