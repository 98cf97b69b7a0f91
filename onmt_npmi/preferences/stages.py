"""One stage of tuning, and how a model is measured before and after it."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from onmt_npmi.checkpoints.export import export_pytorch
from onmt_npmi.checkpoints.run import Run
from onmt_npmi.checkpoints.stored import PYTORCH_FILE, StoredModel
from onmt_npmi.data.batch import BatchSize
from onmt_npmi.data.couples import split_couples
from onmt_npmi.datasets.fine_tuning import continuing_keys, fine_tuning_config
from onmt_npmi.errors import UserError
from onmt_npmi.files import atomic_write, write_json
from onmt_npmi.jobs.fingerprints import pin_fields, pin_name
from onmt_npmi.models.model import Model
from onmt_npmi.preferences.likelihoods import encode, lengths_of, log_probabilities
from onmt_npmi.preferences.records import Preference, read_preferences
from onmt_npmi.systems.steps import write_lines
from onmt_npmi.systems.training import MODEL, Config, change_config, train, whole_number
from onmt_npmi.text.config import describe_unknown_key
from onmt_npmi.text.lines import read_lines

LIKELIHOODS, SCORES = "held-out.npy", "scores.json"

_REFERENCE, _CORPUS = "reference.npy", ["lines.src", "lines.tgt"]
_OBJECTIVE = "onmt_npmi.objectives.dpo:Dpo"
_BATCH_TOKENS = 2_048
_RATE_TIMES_WIDTH = 0.00128  # 1e-5 at width 128; a higher rate can make the output too long


@dataclass(frozen=True, kw_only=True)
class Tuning:
    beta: float
    likelihood: float
    passes: float
    learning_rate: float | None
    seed: int

    def __post_init__(self) -> None:
        for name in ("beta", "passes", "learning_rate"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise UserError(f"--{name.replace('_', '-')} must be above 0, not {value}")
        if not 0 <= self.likelihood < math.inf:
            raise UserError(f"--likelihood must be 0 or more, not {self.likelihood}")


pin_fields(Tuning, "beta likelihood passes learning_rate seed")


def check_overrides(overrides: Config) -> None:
    """The first stage may start only after hours of sampling. It counts its steps by these sizes."""
    if not overrides:
        return
    from onmt_npmi.training.launch import training_keys

    known = training_keys(str(overrides.get("objective", _OBJECTIVE)))
    if unknown := sorted(overrides.keys() - known):
        raise UserError(f"--set: {describe_unknown_key(unknown[0], known)}")
    for key in ("batch_size", "world_size", "accum_count"):
        value = overrides.get(key, 1)
        counts = value if key == "accum_count" and isinstance(value, list) and value else [value]
        if not all(type(count) is int and count > 0 for count in counts):
            raise UserError(f"--set {key} takes a whole number above 0, not {value!r}")


@pin_name("tune_on_preferences")
def tune(
    folder: Path, *, model: Path, preferences: Path, settings: Tuning, overrides: Config, speed: Config
) -> None:
    """`model` is both the start and the reference. It has left memory before training loads it again."""
    lengths = _write_inputs(folder, Model(model), list(read_preferences(preferences)))
    start = StoredModel(model)
    start.tokenization.write_files(folder)
    keys = continuing_keys(start) | _keys(settings, folder, start.config.dec_hid_size)
    config = change_config(
        fine_tuning_config(start, folder, {"preferences": _CORPUS}, keys), overrides, speed
    )

    batches = split_couples(BatchSize(size=config["batch_size"], unit=config["batch_type"]), lengths)
    in_a_step = whole_number(config, "world_size", 1) * int(np.ravel(config.get("accum_count", 1))[0])
    config.setdefault("train_steps", math.ceil(settings.passes * len(batches) / in_a_step))
    train(folder, config=config, tuning={}, code=None)
    export_pytorch(Run(folder / MODEL).last(1)[0], folder / PYTORCH_FILE)


@pin_name("measure_preferences")
def measure(folder: Path, *, model: Path, held_out: Path, valid: list[Path]) -> None:
    """`valid` is empty, or a source file and its references."""
    from onmt_npmi.api import evaluate, translate

    loaded, scores = Model(model), {}
    _save(folder / LIKELIHOODS, log_probabilities(loaded, encode(loaded, read_preferences(held_out))))
    if valid:
        outputs = translate(loaded, valid[0])
        write_lines(folder / "valid.out", outputs)
        found = evaluate(outputs, read_lines(valid[1]), metrics=["bleu", "chrf"], resamples=1)
        scores = {name: score.value for name, score in found.scores["system"].items()}
    write_json(folder / SCORES, scores)


def _write_inputs(folder: Path, reference: Model, preferences: list[Preference]) -> np.ndarray:
    """Returns the lengths, [preferences, 2, 2]. What an interrupted try wrote stays."""
    pairs = encode(reference, preferences)
    if not (folder / _REFERENCE).exists():
        write_lines(folder / _CORPUS[0], (each.source for each in preferences for _ in range(2)))
        write_lines(folder / _CORPUS[1], (text for _, *targets in preferences for text in targets))
        _save(folder / _REFERENCE, log_probabilities(reference, pairs))
    return lengths_of(pairs).reshape(-1, 2, 2)


def _keys(settings: Tuning, folder: Path, width: int) -> Config:
    return {
        "objective": _OBJECTIVE,
        "dpo_beta": settings.beta,
        "dpo_likelihood": settings.likelihood,
        "dpo_reference": str(folder / _REFERENCE),
        # The reference was read without dropout, so any would pass for a change in the model.
        **{"dropout": [0.0], "attention_dropout": [0.0], "dropout_steps": [0]},
        **{"label_smoothing": 0.0, "normalization": "sents"},
        **{"learning_rate": settings.learning_rate or _RATE_TIMES_WIDTH / width, "decay_method": "none"},
        **{"start_decay_steps": 10**9, "learning_rate_cooldown": 0.65},
        **{"batch_type": "tokens", "batch_size": _BATCH_TOKENS, "seed": settings.seed, "num_workers": 0},
        **{"report_every": 10, "save_checkpoint_steps": 100, "keep_checkpoint": 1},
    }


def _save(path: Path, values: np.ndarray) -> None:
    with atomic_write(path, binary=True) as file:
        np.save(file, values)
