"""BLEU, chrF and TER from sacreBLEU, and the tokenised BLEU of the NPMI paper."""

import re
from functools import partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sacrebleu.metrics import BLEU, CHRF, TER

from onmt_npmi.datasets.moses import moses_tokenizer
from onmt_npmi.errors import UserError
from onmt_npmi.evaluation.measurement import Measurement, Texts
from onmt_npmi.evaluation.settings import EvaluationSettings
from onmt_npmi.progress import track

_HYPHEN = re.compile(r"(\S)-(\S)")
_WORTH_SHARING = 500  # segments; below this, starting processes costs more than it saves


def bleu(texts: Texts, settings: EvaluationSettings) -> Measurement:
    tokenizer, language = settings.bleu_tokenizer, settings.languages[1]
    try:
        return _measure(
            BLEU, texts, lowercase=settings.lowercase, tokenize=tokenizer, trg_lang=language, force=True
        )
    except (ImportError, RuntimeError) as error:  # Japanese and Korean need packages that the message names
        raise UserError(" ".join(str(error).split())) from None


def chrf(texts: Texts, settings: EvaluationSettings) -> Measurement:
    return _measure(CHRF, texts, lowercase=settings.lowercase)


def ter(texts: Texts, settings: EvaluationSettings) -> Measurement:
    """TER takes twenty times as long as the others, so its segments are shared among processes."""
    metric = TER(references=texts.references)  # type: ignore[arg-type]  # it takes None for a gap
    references = texts.references_by_segment()
    distinct = list(dict.fromkeys(entry for lines in texts.systems.values() for entry in enumerate(lines)))
    workers = Parallel(settings.jobs if len(distinct) >= _WORTH_SHARING else 1, return_as="generator")
    scores = workers(delayed(_edits)(line, references[index]) for index, line in distinct)
    edits = dict(zip(distinct, track(scores, "TER", total=len(distinct)), strict=True))
    return Measurement(
        statistics={
            name: np.array([edits[entry] for entry in enumerate(lines)])
            for name, lines in texts.systems.items()
        },
        score=lambda sums: metric._compute_score_from_stats(sums).score,
        signature=str(metric.get_signature()),
    )


def compound_bleu(texts: Texts, settings: EvaluationSettings) -> Measurement:
    """Unsmoothed BLEU on Moses tokens, with "a-b" as three tokens (Vaswani et al. 2017)."""
    language = settings.languages[1]
    if not settings.tokenized:
        texts = texts.transformed(moses_tokenizer(language))
    return _measure(
        BLEU,
        texts.transformed(partial(_HYPHEN.sub, r"\1 ##AT##-##AT## \2")),
        suffix=f"|pretok:{'given' if settings.tokenized else f'moses-{language}'}|compounds:split",
        lowercase=settings.lowercase,
        tokenize="none",
        smooth_method="none",
        force=True,
    )


def detokenize(texts: Texts, settings: EvaluationSettings) -> Texts:
    from sacremoses import MosesDetokenizer

    source, target = (MosesDetokenizer(language) for language in settings.languages)
    return texts.transformed(
        target=lambda line: target.detokenize(line.split()),
        source=lambda line: source.detokenize(line.split()),
    )


def _edits(line: str, references: list[str]) -> tuple[float, float]:
    score = TER().sentence_score(line, references)
    return float(score.num_edits), score.ref_length


def _measure(kind: type[Any], texts: Texts, suffix: str = "", **options: Any) -> Measurement:
    metric = kind(references=texts.references, **options)
    # sacreBLEU offers segment statistics only through these two methods, which its own paired tests use.
    return Measurement(
        statistics={
            name: np.array(metric._extract_corpus_statistics(lines, None), dtype=np.float64)
            for name, lines in track(texts.systems.items(), kind.__name__, unit="systems")
        },
        score=lambda sums: metric._compute_score_from_stats(sums).score,
        signature=f"{metric.get_signature()}{suffix}",
    )
