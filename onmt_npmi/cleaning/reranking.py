"""Choose among a search's hypotheses with their sentence NPMI."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, tee
from typing import IO, NamedTuple

from onmt_npmi.cleaning.results import TOO_LONG
from onmt_npmi.cleaning.scorer import PairScore, PairScorer
from onmt_npmi.cleaning.table import format_header, format_row
from onmt_npmi.translation.translator import Hypothesis, Progress, Translator


class ScoredHypothesis(NamedTuple):
    source: str
    hypothesis: Hypothesis
    score: PairScore  # of its text, so that `onmt-npmi score` gives the same


def translate_and_score(
    translator: Translator, scorer: PairScorer, lines: Iterable[str], progress: Progress | None = None
) -> Iterator[list[ScoredHypothesis]]:
    """Each line's `n_best` hypotheses, in the search's order."""
    sources, to_translate = tee(lines)
    translated = zip(translator.translate_n_best(to_translate, progress), sources, strict=True)
    while group := list(islice(translated, translator.decoding.batch_size)):
        scores = scorer.score((source, each.text) for hypotheses, source in group for each in hypotheses)
        for hypotheses, source in group:
            yield [ScoredHypothesis(source, each, next(scores)) for each in hypotheses]


def rerank(candidates: Sequence[ScoredHypothesis], weight: float) -> ScoredHypothesis:
    """The best by the search's score + weight * NPMI.

    If the search's own choice is blank, it says nothing of the source and counts as NPMI 0. If it is too
    long to score, it stands. No other hypothesis is chosen without an NPMI.
    """
    first, *others = candidates
    if first.score.reason == TOO_LONG:
        return first
    return max(
        [first, *(each for each in others if each.score.scored)],
        key=lambda each: each.hypothesis.score + weight * (each.score.npmi if each.score.scored else 0),
    )


def best_translations(
    translator: Translator,
    scorer: PairScorer,
    lines: Iterable[str],
    weight: float,
    table: IO[str] | None = None,
    progress: Progress | None = None,
) -> Iterator[Hypothesis]:
    """The reranked choice for each line, whose scores go into `table`."""
    if table:
        table.write(format_header(tokens=scorer.scoring.tokens))
    for line, candidates in enumerate(translate_and_score(translator, scorer, lines, progress), start=1):
        source, hypothesis, score = rerank(candidates, weight)
        if table:
            table.write(format_row(line, source, hypothesis.text, score, tokens=scorer.scoring.tokens))
        yield hypothesis
