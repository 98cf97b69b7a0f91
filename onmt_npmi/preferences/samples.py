"""Preferences from a model's own samples: the best of each line's against the worst."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from onmt_npmi.errors import UserError
from onmt_npmi.evaluation.settings import RANKING_METRICS, EvaluationSettings
from onmt_npmi.files import write_json
from onmt_npmi.jobs.fingerprints import pin_fields, pin_name
from onmt_npmi.models.model import Model
from onmt_npmi.preferences.records import Preference, write_preferences
from onmt_npmi.text.lines import read_lines
from onmt_npmi.translation.translator import Decoding, Translator

PREFERENCES, SKIPPED = "preferences.jsonl", "skipped.json"
SHARD_LINES = 5_000  # a kill loses the work of one shard at most
MODEL_RANKINGS = ("npmi", "quality")


@dataclass(frozen=True, kw_only=True)
class Sampling:
    rank_by: str
    samples: int
    temperature: float
    seed: int

    def __post_init__(self) -> None:
        if self.rank_by not in (choices := (*RANKING_METRICS, *MODEL_RANKINGS)):
            raise UserError(f"--rank-by takes one of {', '.join(choices)}, not '{self.rank_by}'")
        self.decoding(0)  # which checks the rest

    def decoding(self, shard: int) -> Decoding:
        return Decoding(
            sample=True, n_best=self.samples, temperature=self.temperature, seed=self.seed * 2**20 + shard
        )


pin_fields(Sampling, "rank_by samples temperature seed")


@pin_name("sample_preferences")
def sample_preferences(
    folder: Path, *, model: Path, texts: list[Path], sampling: Sampling, shard: int
) -> None:
    """`texts` are the sources and any references."""
    loaded, span = Model(model), (shard * SHARD_LINES, (shard + 1) * SHARD_LINES)
    sources, *references = (list(islice(read_lines(path), *span)) for path in texts)
    drawn = Translator.load(loaded, sampling.decoding(shard)).translate_n_best(sources)
    samples = [list(dict.fromkeys(each.text for each in line if each.text)) for line in drawn]
    if references:
        scores = _metric_scores(sampling.rank_by, samples, references[0])
    else:
        scores = _model_scores(sampling.rank_by, samples, sources, loaded)

    preferences, skipped = [], Counter[str]()
    for source, own, values in zip(sources, samples, scores, strict=True):
        ranked = sorted((value, text) for value, text in zip(values, own, strict=True) if value is not None)
        if len(ranked) < 2:
            skipped["identical" if len(own) == 1 else "too_long" if own else "blank"] += 1
        elif ranked[0][0] == ranked[-1][0]:
            skipped["tied"] += 1
        else:
            preferences.append(Preference(source, chosen=ranked[-1][1], rejected=ranked[0][1]))
    write_preferences(folder / PREFERENCES, preferences)
    write_json(folder / SKIPPED, skipped)


def _metric_scores(
    name: str, samples: list[list[str]], references: list[str]
) -> Iterator[list[float | None]]:
    from onmt_npmi.evaluation.writing import Writing

    metric = Writing(references, EvaluationSettings()).metric(name)
    metric.effective_order = True  # or BLEU is 0 for a sentence of under four words
    for texts, reference in zip(samples, references, strict=True):
        yield [metric.sentence_score(text, [reference]).score for text in texts]


def _model_scores(
    name: str, samples: list[list[str]], sources: list[str], model: Model
) -> Iterator[list[float | None]]:
    from onmt_npmi.cleaning.scorer import PairScorer

    pairs = ((source, text) for source, texts in zip(sources, samples, strict=True) for text in texts)
    scores = PairScorer.load(model).score(pairs)
    for texts in samples:
        yield [getattr(score, name) if score.scored else None for score in islice(scores, len(texts))]
