"""From a trained model to its scores: average, translate, evaluate."""

import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from onmt_npmi.checkpoints.run import Run
from onmt_npmi.errors import UserError
from onmt_npmi.evaluation.evaluate import find_doubts, measure
from onmt_npmi.evaluation.measurement import Texts
from onmt_npmi.evaluation.settings import EvaluationSettings
from onmt_npmi.files import atomic_write, write_json
from onmt_npmi.jobs.fingerprints import pin_fields, pin_name
from onmt_npmi.jobs.steps import RETRY, Step, read_json
from onmt_npmi.progress import track
from onmt_npmi.systems.training import Config
from onmt_npmi.text.lines import read_lines
from onmt_npmi.text.testsets import Segment, read_test_set
from onmt_npmi.translation.decoding import Decoding

if TYPE_CHECKING:
    from onmt_npmi.models.model import Model
    from onmt_npmi.translation.translator import Translator

Engine = Literal["pytorch", "ctranslate2"]

AVERAGE, HYPOTHESES, SCORES, STATISTICS = "model.pt", "hypotheses.txt", "scores.json", "statistics.npz"


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """A validation or test set, in any format that `onmt-npmi evaluate` reads."""

    ref: list[Path]
    src: Path | None = None  # WMT's XML holds its own
    docs: Path | None = None
    encoding: str = "utf-8"

    @classmethod
    def validation_of(cls, config: Config) -> "HeldOut":
        corpus = config["data"]["valid"]
        encoding = corpus.get("encoding", config.get("encoding", "utf-8"))
        return cls(src=corpus["path_src"], ref=[corpus["path_tgt"]], encoding=encoding)

    def files(self) -> list[Path]:
        return [path for path in (self.src, *self.ref, self.docs) if path]

    def read(self) -> list[Segment]:
        if not self.ref:
            raise UserError("a validation or test set needs a reference: add `ref`")
        segments = read_test_set(src=self.src, refs=self.ref, docs=self.docs, encoding=self.encoding).segments
        if segments[0].source is None:
            raise UserError(f"{self.ref[0]}: its source is needed too: add `src`")
        return segments


pin_fields(HeldOut, "ref src docs encoding")
pin_fields(
    Decoding,
    "beam_size length_penalty n_best batch_size max_length_ratio max_source_tokens sample top_k temperature seed",
)
pin_fields(
    EvaluationSettings,
    "metrics pair tokenized lowercase bleu_tokenizer comet_model comet_python device jobs resamples seed",
)


def load_translator(model: "Path | Model", decoding: Decoding, engine: Engine) -> "Translator":
    """`model` is a checkpoint, whichever the engine."""
    from onmt_npmi.checkpoints.export import export_ctranslate2
    from onmt_npmi.translation.translator import Translator

    if engine == "pytorch":
        return Translator.load(model, decoding)
    with tempfile.TemporaryDirectory() as scratch:
        export_ctranslate2(model, Path(scratch) / "model")
        return Translator.load(Path(scratch) / "model", decoding)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with atomic_write(path) as file:
        file.writelines(f"{line}\n" for line in lines)


@pin_name("average")
def average(folder: Path, *, run: Path, best: int | None, last: int | None) -> None:
    from onmt_npmi.checkpoints.average import write_average

    paths = Run.find(run).best(best) if best else Run.find(run).last(last or 1)
    write_json(folder / "averaged.json", write_average(paths, folder / AVERAGE))


@pin_name("translate")
def translate(folder: Path, *, model: Path, held_out: HeldOut, decoding: Decoding, engine: Engine) -> None:
    sources = [segment.source or "" for segment in held_out.read()]
    lines = load_translator(model, decoding, engine).translate(sources)
    write_lines(folder / HYPOTHESES, track(lines, "Translating", total=len(sources)))


def evaluation_step(folder: Path, translation: Path, held_out: HeldOut, settings: EvaluationSettings) -> Step:
    """`translation` is the folder of the step that translated `held_out`."""
    arguments = {"hypotheses": translation / HYPOTHESES, "held_out": held_out, "settings": settings}
    return Step(folder=folder, action=evaluate, arguments=arguments)


@pin_name("evaluate")
def evaluate(folder: Path, *, hypotheses: Path, held_out: HeldOut, settings: EvaluationSettings) -> None:
    """Keeps each segment's statistics, so that systems can be compared with no text scored again."""
    segments = held_out.read()
    texts = Texts(
        sources=[segment.source or "" for segment in segments],
        references=list(zip(*(segment.references for segment in segments), strict=True)),
        systems={"system": list(read_lines(hypotheses, long_lines="keep"))},
    )
    measurements, unavailable = measure(texts, settings)
    statistics: dict[str, Any] = {
        name: measurement.statistics["system"] for name, measurement in measurements.items()
    }
    with atomic_write(folder / STATISTICS, binary=True) as file:
        np.savez_compressed(file, **statistics)
    scores = {name: measurements[name].score(rows.sum(0).tolist()) for name, rows in statistics.items()}
    signatures = {name: measurement.signature for name, measurement in measurements.items()}
    notes = {"unavailable": unavailable, "warnings": list(find_doubts(texts, settings, measurements))}
    write_json(folder / SCORES, {"scores": scores, "signatures": signatures, **notes})
    if unavailable:  # COMET may be installed by then
        (folder / RETRY).touch()


def read_scores(folders: Mapping[str, Path]) -> dict[str, Any]:
    """One run's part of the results, from its evaluation step for each split."""
    stored = {split: read_json(folder / SCORES) for split, folder in folders.items()}
    return {
        "scores": {split: entry["scores"] for split, entry in stored.items()},
        "signatures": {split: entry["signatures"] for split, entry in stored.items()},
        "unavailable": {
            name: cause for entry in stored.values() for name, cause in entry["unavailable"].items()
        },
        "warnings": [warning for entry in stored.values() for warning in entry.get("warnings", ())],
        "statistics": {split: dict(np.load(folder / STATISTICS)) for split, folder in folders.items()},
    }
