"""The keys of a back-translation file."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from onmt_npmi.errors import UserError
from onmt_npmi.evaluation.settings import EvaluationSettings
from onmt_npmi.jobs.fingerprints import pin_fields
from onmt_npmi.jobs.schema import folder_names
from onmt_npmi.systems.steps import Engine, HeldOut
from onmt_npmi.translation.decoding import Decoding

DEFAULT_WINDOW = 8
MAX_ROUNDS, MAX_SHARDS = 20, 1000


@dataclass(frozen=True, kw_only=True)
class Monolingual:
    target: list[Path]
    source: list[Path] = field(default_factory=list)  # needed from the second round on
    encoding: str = "utf-8"


@dataclass(frozen=True, kw_only=True)
class Generation:
    shards: int = 32
    quantization: Literal["int8", "float16"] | None = None
    shortlist: bool = True  # search among the pieces of the model's training targets alone
    decoding: Decoding = field(default_factory=Decoding)

    def __post_init__(self) -> None:
        _require("shards", self.shards, 1, MAX_SHARDS)


@dataclass(frozen=True, kw_only=True)
class Filter:
    copies: bool = True
    loops: bool = True
    npmi_keep: float | None = None  # the share with the highest NPMI, of the pairs that pass the other tests
    npmi_min: float | None = None

    def __post_init__(self) -> None:
        if self.npmi_keep is not None and not 0 < self.npmi_keep <= 1:
            raise UserError(f"npmi_keep must be a share above 0 and up to 1, not {self.npmi_keep}")
        _require("npmi_min", self.npmi_min, -1, 1)

    @property
    def needs_scores(self) -> bool:
        return self.npmi_keep is not None or self.npmi_min is not None


pin_fields(Filter, "copies loops npmi_keep npmi_min")


@dataclass(frozen=True, kw_only=True)
class Rung:
    """One row of the table: a forward model that differs from the recipe's in these things alone."""

    round: int | None = None  # 0 for authentic data only; by default the last
    window: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    filter: Filter | None = None
    translationese: bool = False

    def __post_init__(self) -> None:
        _require("window", self.window, 1)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    config: Path
    out: Path
    pair: str
    monolingual: Monolingual
    rounds: int = 1
    settings: dict[str, Any] = field(default_factory=dict)  # keys of `onmt_train`
    reverse_settings: dict[str, Any] = field(default_factory=dict)
    reverse_model: Path | None = None  # takes the place of round 0's
    synthetic_weight: float = 1.0
    generation: Generation = field(default_factory=Generation)
    filter: Filter = field(default_factory=Filter)
    window: int = DEFAULT_WINDOW
    translationese: bool = False
    valid: HeldOut | None = None
    test: HeldOut | None = None
    engine: Engine = "ctranslate2"
    decoding: Decoding = field(default_factory=Decoding)
    evaluation: EvaluationSettings = field(default_factory=EvaluationSettings)
    rungs: dict[str, Rung] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"([a-z]{2,3})-(?!\1$)[a-z]{2,3}", self.pair):
            raise UserError(f"pair takes two different language codes, such as de-en, not '{self.pair}'")
        _require("rounds", self.rounds, 1, MAX_ROUNDS)
        _require("window", self.window, 1)
        if not 0 < self.synthetic_weight < math.inf:
            raise UserError(f"synthetic_weight must be above 0, not {self.synthetic_weight}")
        if not self.monolingual.target or (self.rounds > 1 and not self.monolingual.source):
            raise UserError("monolingual needs `target` text and, for more than one round, `source` text")
        if self.generation.quantization and self.engine != "ctranslate2":
            raise UserError("generation: quantization needs `engine: ctranslate2`")
        folder_names(self.rungs)
        for name, rung in self.rungs.items():
            _require(f"rungs ('{name}'): round", rung.round, 0, self.rounds)

    def ladder(self) -> dict[str, Rung]:
        """The rungs; by default the forward model of each round."""
        default = {"authentic only": Rung(round=0)}
        default |= {f"round {number}": Rung(round=number) for number in range(1, self.rounds + 1)}
        tuned = {"translationese tuning": Rung(translationese=True)} if self.translationese else {}
        return (self.rungs or default) | tuned


def _require(key: str, value: float | None, low: int, high: float = math.inf) -> None:
    if value is not None and not low <= value <= high:
        expected = f"from {low} to {high}" if high < math.inf else f"{low} or more"
        raise UserError(f"{key} must be {expected}, not {value}")
