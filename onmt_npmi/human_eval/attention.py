"""Attention checks: a translation damaged on purpose, which a rater who reads it cannot miss."""

import random
from statistics import fmean

from onmt_npmi.human_eval.modes import ERRORS, TURING_TEST, Mode


def damage(text: str, other_text: str, rng: random.Random) -> str:
    """Keep the first third of `text`, and go on with words drawn at random from `other_text`."""
    spaced = len(text.split()) > 3  # else characters stand in for words, as Chinese or Thai need
    words, others = (text.split(), other_text.split()) if spaced else (list(text), list(other_text))
    kept = len(words) // 3
    salad = rng.choices(others, k=len(words) - kept)
    if salad == words[kept:]:
        salad += rng.choices(others, k=3)
    return (" " if spaced else "").join(words[:kept] + salad)


def passed(mode: Mode, damaged: dict[str, float], intact: dict[str, float]) -> bool:
    """Judge the scores, by criterion, of a damaged translation and of the intact one beside it."""
    if mode is ERRORS:
        return any(damaged.values())
    if mode is TURING_TEST:
        return not any(damaged.values())
    return fmean(damaged.values()) < fmean(intact.values())
