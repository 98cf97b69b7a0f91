"""How well an average of checkpoints translates the validation set."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onmt_npmi.errors import UserError
from onmt_npmi.evaluation import surface
from onmt_npmi.evaluation.measurement import Texts
from onmt_npmi.evaluation.settings import EvaluationSettings
from onmt_npmi.jobs.fingerprints import pin_fields
from onmt_npmi.progress import track
from onmt_npmi.systems.steps import AVERAGE, Engine, HeldOut, load_translator
from onmt_npmi.text.testsets import Segment
from onmt_npmi.translation.decoding import Decoding

_GREEDY = Decoding(beam_size=1, batch_size=128)


@dataclass(frozen=True, kw_only=True)
class Window:
    """The mean of consecutive checkpoints, and how it translates the validation set."""

    steps: list[int]
    blocks: list[str | None]
    bleu: float
    by_original_language: dict[str, float]  # empty unless the set has several
    translations: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Judge:
    valid: HeldOut
    engine: Engine = "ctranslate2"
    evaluation: EvaluationSettings = field(default_factory=EvaluationSettings)

    def __call__(self, windows: Sequence[Sequence[Path]]) -> Iterator[Window]:
        """Opening a checkpoint can take longer than translating, so overlapping windows open each once."""
        from onmt_npmi.checkpoints.format import load_checkpoint

        segments = self.valid.read()
        opened: dict[Path, Any] = {}
        for paths in track(windows, "Averaging and translating", unit="windows"):
            opened = {path: opened.get(path) or load_checkpoint(path, lazy=True) for path in paths}
            yield self._judge(opened, segments)

    def _judge(self, checkpoints: dict[Path, Any], segments: Sequence[Segment]) -> Window:
        from onmt_npmi.checkpoints.format import EXTENSION_KEY, save_checkpoint

        with tempfile.TemporaryDirectory() as scratch:
            save_checkpoint(_trial_average(list(checkpoints.values())), Path(scratch) / AVERAGE)
            translator = load_translator(Path(scratch) / AVERAGE, _GREEDY, self.engine)
            lines = list(translator.translate(segment.source or "" for segment in segments))
        references = list(zip(*(segment.references for segment in segments), strict=True))
        bleu = surface.bleu(Texts(sources=None, references=references, systems={"": lines}), self.evaluation)
        statistics = bleu.statistics[""]  # [segments, K]
        return Window(
            steps=[int(path.stem.rpartition("_")[2]) for path in checkpoints],
            blocks=[each.get(EXTENSION_KEY, {}).get("block") for each in checkpoints.values()],
            bleu=bleu.score(statistics.sum(0).tolist()),
            by_original_language={
                language: bleu.score(statistics[rows].sum(0).tolist())
                for language, rows in original_languages(segments).items()
            },
            translations=lines,
        )


pin_fields(Judge, "valid engine evaluation")


def _trial_average(checkpoints: Sequence[Any]) -> dict[str, Any]:
    """Just enough to translate with. The winner is averaged again, with its checks and language models."""
    from onmt_npmi.checkpoints.format import EXTENSION_KEY

    latest = checkpoints[-1]
    trial = {key: latest[key] for key in ("vocab", "opt")}
    trial[EXTENSION_KEY] = {"tokenizer": latest.get(EXTENSION_KEY, {}).get("tokenizer", {})}
    for part in ("model", "generator"):
        if any(
            each[part].keys() != latest[part].keys() or each["vocab"] != latest["vocab"]
            for each in checkpoints
        ):
            raise UserError("the run's checkpoints are of different models, and cannot be averaged")
        trial[part] = {
            name: sum(each[part][name].float() for each in checkpoints) / len(checkpoints)
            if weight.is_floating_point()
            else weight
            for name, weight in latest[part].items()
        }
    return trial


def original_languages(segments: Sequence[Segment]) -> dict[str, list[int]]:
    """The rows of each original language, if there are several."""
    rows = defaultdict(list)
    for row, segment in enumerate(segments):
        if segment.original_language:
            rows[segment.original_language].append(row)
    return dict(sorted(rows.items())) if len(rows) > 1 else {}
