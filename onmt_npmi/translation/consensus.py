"""Minimum Bayes risk: of a model's samples, the one that is most like the others, by chrF."""

from collections.abc import Callable
from dataclasses import replace

from onmt_npmi.translation.decoding import Candidate


def by_consensus(samples: list[Candidate], decode: Callable[[list[str]], str]) -> list[Candidate]:
    """Best first, with that chrF as their `score`. One that was cut short, often a loop, comes last."""
    from fastchrf import aggregate_chrf  # against the samples' mean n-gram counts, so in linear time

    texts = [[decode(sample.tokens) for sample in samples]]
    (scores,) = aggregate_chrf(texts, texts)
    scored = [replace(sample, score=score) for sample, score in zip(samples, scores, strict=True)]
    return sorted(scored, key=lambda sample: (not sample.finished, -sample.score))
