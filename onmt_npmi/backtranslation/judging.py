"""How well an average of checkpoints translates the validation set."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize

from onmt_npmi.checkpoints.run import step_in_name
from onmt_npmi.checkpoints.stored import StoredModel
from onmt_npmi.evaluation.evaluate import MEASURES
from onmt_npmi.evaluation.measurement import Texts
from onmt_npmi.evaluation.settings import EvaluationSettings
from onmt_npmi.evaluation.writing import Writing
from onmt_npmi.jobs.fingerprints import pin_fields
from onmt_npmi.progress import track
from onmt_npmi.systems.steps import Engine, HeldOut, load_translator
from onmt_npmi.text.testsets import Segment
from onmt_npmi.translation.decoding import Decoding

_GREEDY = Decoding(beam_size=1, batch_size=128)


@dataclass(frozen=True, kw_only=True)
class Window:
    """The mean of consecutive checkpoints, and how it translates the validation set."""

    steps: list[int]
    blocks: list[str | None]
    bleu: float  # or the judge's other `metric`
    by_original_language: dict[str, float]  # empty unless the set has several
    translations: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Judge:
    valid: HeldOut
    engine: Engine = "ctranslate2"
    evaluation: EvaluationSettings = field(default_factory=EvaluationSettings)
    metric: str = "bleu"

    def __call__(self, windows: Sequence[Sequence[Path]]) -> Iterator[Window]:
        """Opening a checkpoint can take longer than translating, so overlapping windows open each once."""
        segments = self.valid.read()
        Writing((each.references[0] for each in segments), self.evaluation).warn([self.metric])
        opened: dict[Path, StoredModel] = {}
        for paths in track(windows, "Averaging and translating", unit="windows"):
            opened = {path: opened.get(path) or StoredModel(path) for path in paths}
            yield self._judge(list(opened.values()), segments)

    def _judge(self, checkpoints: list[StoredModel], segments: Sequence[Segment]) -> Window:
        from onmt_npmi.checkpoints.average import average_checkpoints
        from onmt_npmi.models.model import Model

        mean = Model(checkpoints[-1].path, checkpoint=average_checkpoints(checkpoints, language_models=False))
        translator = load_translator(mean, _GREEDY, self.engine)
        lines = list(translator.translate(segment.source or "" for segment in segments))
        references = list(zip(*(segment.references for segment in segments), strict=True))
        texts = Texts(sources=None, references=references, systems={"": lines})
        # A tokenizer composes letters, and its output would never match a decomposed reference.
        measured = MEASURES[self.metric](
            texts.transformed(lambda line: normalize("NFC", line)), self.evaluation
        )
        statistics = measured.statistics[""]  # [segments, K]
        return Window(
            steps=[step_in_name(each.path) or 0 for each in checkpoints],
            blocks=[each.extension.block for each in checkpoints],
            bleu=measured.score(statistics.sum(0).tolist()),
            by_original_language={
                language: measured.score(statistics[rows].sum(0).tolist())
                for language, rows in original_languages(segments).items()
            },
            translations=lines,
        )


pin_fields(Judge, "valid engine evaluation")


def original_languages(segments: Sequence[Segment]) -> dict[str, list[int]]:
    """The rows of each original language, if there are several."""
    rows = defaultdict(list)
    for row, segment in enumerate(segments):
        if segment.original_language:
            rows[segment.original_language].append(row)
    return dict(sorted(rows.items())) if len(rows) > 1 else {}
