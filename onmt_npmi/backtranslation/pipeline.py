"""The steps of the recipe, found by asking what each rung needs.

Round 0 trains on authentic data alone. In round r the forward model learns from what the reverse model of
round r - 1 translated, and then the reverse model from what that forward model translates.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onmt_npmi.backtranslation import configs, synthesis, windows
from onmt_npmi.backtranslation.judging import Judge, original_languages
from onmt_npmi.backtranslation.recipe import Filter, Recipe, Rung
from onmt_npmi.checkpoints.stored import CTRANSLATE2_WEIGHTS, PYTORCH_FILE
from onmt_npmi.errors import UserError
from onmt_npmi.evaluation.settings import EvaluationSettings
from onmt_npmi.jobs.schema import folder_names, locate, read_settings
from onmt_npmi.jobs.steps import Step
from onmt_npmi.systems.results import with_default_metrics
from onmt_npmi.systems.steps import AVERAGE, HeldOut, evaluation_step, translate
from onmt_npmi.systems.training import Config, change_config, read_config, training_step

_WINDOWS_IN_PART, _MAX_PARTS = 5, 16  # the parts of one search can run at once
_EVERY_CHECKPOINT = {"keep_checkpoint": -1, "keep_best": None}


@dataclass(frozen=True, kw_only=True)
class Model:
    folder: Path
    round: int
    forward: bool
    config: Config  # without its synthetic corpus
    rules: Filter | None  # None in round 0

    def search(self, size: int) -> list[Path]:
        parts = (configs.count_checkpoints(self.config) or 0) // _WINDOWS_IN_PART
        return [self.folder / f"window-{size}" / f"part-{n}" for n in range(min(max(parts, 1), _MAX_PARTS))]

    def best(self, size: int) -> Path:
        return self.folder / f"window-{size}" / "best"


@dataclass(frozen=True, kw_only=True)
class System:
    """A rung, as planned."""

    rung: Rung
    model: Model
    window: int
    evaluations: dict[str, Path]  # split -> the folder of its step


class Pipeline:
    def __init__(self, path: Path, overrides: Config | None = None) -> None:
        """`overrides` are training keys that join the recipe's `settings`."""
        self.path, self.name, self.recipe = path, path.stem, (recipe := read_settings(Recipe, path))
        place = "--set" if "data" in (overrides or {}) else locate(path, "settings", "data")
        self.config = read_config(recipe.config, recipe.settings, overrides or {}, changed_at=place)
        self.metric = configs.best_metric(self.config)  # chooses the windows
        self.evaluation = replace(with_default_metrics(recipe.evaluation), pair=recipe.pair)
        self.sets = {"valid": recipe.valid or HeldOut.validation_of(self.config)}
        self.sets |= {"test": recipe.test} if recipe.test else {}
        self._check_sets()

        self.models: list[Model] = []
        self.corpora: dict[tuple[int, bool, Filter], Path] = {}  # by round, direction and rules
        self.monolingual: dict[str, Path] = {}  # by language
        self._steps: dict[Path, Step] = {}
        ladder = recipe.ladder()
        self.systems = {
            name: self._system(ladder[name], label) for name, label in folder_names(ladder).items()
        }

    def steps(self) -> Iterator[Step]:
        return iter(self._steps.values())

    def direction(self, forward: bool) -> str:
        return "-".join(self.recipe.pair.split("-")[:: 1 if forward else -1])

    def _check_sets(self) -> None:
        segments = {split: held_out.read() for split, held_out in self.sets.items()}
        if any(rung.translationese for rung in self.recipe.ladder().values()):
            windows.require_original_languages(self.sets["valid"])
            tuned = original_languages(segments["valid"])
            if self.recipe.test and not any(each.original_language in tuned for each in segments["test"]):
                raise UserError(
                    f"{self.recipe.test.ref[0]}: translationese tuning needs its original languages, "
                    f"named as in the validation set ({', '.join(tuned)})"
                )

    def _add(self, folder: Path, action: Callable[..., None], **arguments: Any) -> Path:
        self._steps.setdefault(folder, Step(folder=folder, action=action, arguments=arguments))
        return folder

    def _system(self, rung: Rung, label: str) -> System:
        recipe = self.recipe
        number = recipe.rounds if rung.round is None else rung.round
        model = self._model(number, True, rung.settings, rung.filter, f"for-{label}")
        size = rung.window or recipe.window
        search = {"model": self._average(model, size), "decoding": recipe.decoding, "engine": recipe.engine}
        action = windows.translate_by_language if rung.translationese else translate
        folder, evaluations = recipe.out / "rungs" / label, {}
        for split, held_out in self.sets.items():
            translation = self._add(folder / f"translate-{split}", action, held_out=held_out, **search)
            step = evaluation_step(folder / f"evaluate-{split}", translation, held_out, self.evaluation)
            self._steps[step.folder], evaluations[split] = step, step.folder
        for plotted in (1, recipe.window):
            self._search(model, plotted)
        return System(rung=rung, model=model, window=size, evaluations=evaluations)

    def _model(
        self,
        number: int,
        forward: bool,
        settings: Config | None = None,
        rules: Filter | None = None,
        label: str = "",
    ) -> Model:
        """Whoever asks for the same model gets the same run. `label` names one that is not the recipe's."""
        config, rules = self._config(number, forward, settings or {}), rules or self.recipe.filter
        if config == self._config(number, forward, {}) and (rules == self.recipe.filter or not number):
            label = "main"
        folder = self._round_folder(number, forward) / label
        model = Model(
            folder=folder, round=number, forward=forward, config=config, rules=rules if number else None
        )
        if twin := next((other for other in self.models if replace(other, folder=folder) == model), None):
            return twin
        if number:
            corpus = self._corpus(number, forward, rules, label)
            sides = corpus / synthesis.SOURCE, corpus / synthesis.TARGET
            config = configs.with_synthetic(config, *sides, self.recipe.synthetic_weight)
        self._steps[folder / "train"] = training_step(folder / "train", config)
        self.models.append(model)
        return model

    def _config(self, number: int, forward: bool, settings: Config) -> Config:
        config = self.config
        if not forward:
            config = change_config(configs.reverse(config), self.recipe.reverse_settings)
        config = change_config(config, settings, _EVERY_CHECKPOINT)
        configs.check_corpora(config, self.path)
        return configs.with_blocks(config, self.recipe.window) if number else configs.authentic_only(config)

    def _round_folder(self, number: int, forward: bool) -> Path:
        return self.recipe.out / f"round-{number}" / self.direction(forward)

    def _search(self, model: Model, size: int) -> list[Path]:
        # Only what bears on the score, so that a further metric does not outdate the search and all later rounds.
        bearing = {key: getattr(self.evaluation, key) for key in ("lowercase", "bleu_tokenizer")}
        judge = Judge(
            valid=self.sets["valid"] if model.forward else HeldOut.validation_of(model.config),
            engine=self.recipe.engine,
            evaluation=EvaluationSettings(
                pair=self.direction(model.forward), **(bearing if model.forward else {})
            ),
            metric=self.metric,
        )
        parts, run = model.search(size), model.folder / "train"
        for part, folder in enumerate(parts):
            self._add(
                folder, windows.try_windows, run=run, size=size, part=part, parts=len(parts), judge=judge
            )
        return parts

    def _average(self, model: Model, size: int) -> Path:
        if (count := configs.count_checkpoints(model.config)) and count < size:
            raise UserError(
                f"a window takes {size} checkpoints, but train_steps and save_checkpoint_steps give {count}; "
                "lower save_checkpoint_steps or the window"
            )
        parts = self._search(model, size)
        return (
            self._add(model.best(size), windows.keep_best, run=model.folder / "train", parts=parts) / AVERAGE
        )

    def _corpus(self, number: int, forward: bool, rules: Filter, label: str) -> Path:
        """The synthetic pairs that the model of this round and direction learns from."""
        if (number, forward, rules) in self.corpora:
            return self.corpora[number, forward, rules]
        folder, shards = self._round_folder(number, forward), self._shards(forward)
        generated = self._generate(folder, number - forward, not forward, shards)
        scored = []
        if rules.needs_scores:  # by a model that has seen no synthetic pair, and did not write these
            model = self._average(self._scorer(forward), self.recipe.window)
            scored = [
                self._add(
                    folder / "scored" / step.name,
                    synthesis.score,
                    model=model,
                    translations=step / synthesis.TRANSLATIONS,
                    shard=shard,
                )
                for shard, step in zip(shards, generated, strict=True)
            ]
        corpus = folder / ("main" if rules == self.recipe.filter else label) / "corpus"
        self.corpora[number, forward, rules] = corpus
        return self._add(
            corpus, synthesis.join, shards=shards, generated=generated, scored=scored, rules=rules
        )

    def _scorer(self, forward: bool) -> Model:
        """The reverse model serves as it is where its objective, `robust` or a user's, may have what scoring needs."""
        objective = str(self._config(0, forward, {}).get("objective"))
        serves = not forward and (objective == "robust" or ":" in objective)
        return self._model(0, forward, {} if serves else {"objective": "npmi"}, label="scorer")

    def _generator(self, number: int, forward: bool) -> Path:
        """The model of this round and direction, as the engine takes it."""
        if self.recipe.reverse_model and (number, forward) == (0, False):
            return self._given_generator(self.recipe.reverse_model)
        model = self._model(number, forward)
        trained_with = self._steps[model.folder / "train"].arguments["config"]
        learnt = configs.learnt_text(trained_with) if self.recipe.generation.shortlist else []
        return self._export(model.folder, self._average(model, self.recipe.window), learnt)

    def _given_generator(self, model: Path) -> Path:
        folder = self._round_folder(0, False) / "given"
        if (weights := model / CTRANSLATE2_WEIGHTS).exists():
            if self.recipe.generation.quantization:
                place = locate(self.path, "generation", "quantization")
                raise UserError(f"{place}: quantization needs a checkpoint, but reverse_model is an export")
            return self._add(folder / "export", synthesis.copy_export, weights=weights) / synthesis.MODEL
        if not (checkpoint := model / PYTORCH_FILE if model.is_dir() else model).is_file():
            raise UserError(f"{locate(self.path, 'reverse_model')}: {model} is no checkpoint and no export")
        return self._export(folder, checkpoint, learnt=[])

    def _export(self, folder: Path, model: Path, learnt: list[tuple[Path, str]]) -> Path:
        if self.recipe.engine != "ctranslate2":
            return model
        export = {"model": model, "quantization": self.recipe.generation.quantization, "learnt": learnt}
        return self._add(folder / "export", synthesis.export, **export) / synthesis.MODEL

    def _generate(self, folder: Path, number: int, forward: bool, shards: list[Path]) -> list[Path]:
        """With the model of this round and direction."""
        generation, model = self.recipe.generation, self._generator(number, forward)
        steps = []
        for shard in shards:  # each has a seed of its own, or equal lines would draw equal samples
            place = f"{generation.decoding.seed} {number} {forward} {shard.stem}"
            decoding = replace(generation.decoding, seed=zlib.crc32(place.encode()))
            arguments = {"model": model, "shard": shard, "decoding": decoding}
            steps.append(self._add(folder / "generated" / shard.stem, synthesis.generate, **arguments))
        return steps

    def _shards(self, forward: bool) -> list[Path]:
        """Of the text in the language that this direction translates into."""
        text, count = self.recipe.monolingual, self.recipe.generation.shards
        language = self.direction(forward).split("-")[1]
        held_out = [HeldOut.validation_of(self.config), *self.sets.values()]
        if "data" in self.recipe.reverse_settings:  # its own validation set then chooses the reverse averages
            held_out.append(HeldOut.validation_of(self._config(0, False, {})))
        folder = self.monolingual[language] = self._add(
            self.recipe.out / "monolingual" / language,
            synthesis.split,
            texts=text.target if forward else text.source,
            encoding=text.encoding,
            held_out=held_out,
            shards=count,
        )
        return [folder / f"{synthesis.shard_name(number)}.txt" for number in range(count)]
