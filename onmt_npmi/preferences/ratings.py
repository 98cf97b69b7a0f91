"""Preferences from a study: for each sentence, every two translations that were rated side by side."""

from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import combinations
from pathlib import Path

from onmt_npmi.errors import UserError
from onmt_npmi.human_eval.campaign import KEY_FILE, read_key, read_sentences
from onmt_npmi.human_eval.modes import mode_named
from onmt_npmi.human_eval.ratings import ERROR_PREFIX
from onmt_npmi.human_eval.stored_ratings import read_responses
from onmt_npmi.preferences.records import Preference

_DECIDING = ("overall", "quality")


def rated_preferences(study: Path, exclude: Collection[str], skipped: Counter[str]) -> list[Preference]:
    """Each rater of both has a vote, so that a strict rater weighs as much as a lenient one."""
    if not study.is_dir():
        raise UserError(f"{study}: --ratings takes a study's folder, which holds the rated text")
    if not mode_named(read_key(study / KEY_FILE)["settings"]["mode"]).side_by_side:
        raise UserError(f"{study}: a Turing test compares no translations, so it holds no preferences")
    responses, sentences = read_responses(study), read_sentences(study)
    if unknown := set(exclude) - responses.raters.keys():
        raise UserError(f"--exclude: no rater is named {', '.join(sorted(unknown))}")

    scores: dict[tuple[int, str], dict[str, float]] = defaultdict(dict)  # (line, rater) -> system -> score
    for rating in responses.ratings:
        sign = -1 if rating.criterion.startswith(ERROR_PREFIX) else rating.criterion in _DECIDING
        if sign and rating.rater not in exclude:
            own = scores[int(rating.segment), rating.rater]
            own[rating.system] = own.get(rating.system, 0) + sign * rating.score
    votes: Counter[tuple[int, str, str]] = Counter()  # for the first system, less those for the second
    for (line, _), own in scores.items():
        for first, second in combinations(sorted(own), 2):
            votes[line, first, second] += (own[first] > own[second]) - (own[first] < own[second])

    preferences = []
    for (line, *systems), lead in sorted(votes.items()):
        source, translations = sentences[line]
        first, second = (translations[system] for system in systems)
        if lead:
            preferences.append(Preference(source, *((first, second) if lead > 0 else (second, first))))
        else:
            skipped["identical" if first == second else "tied"] += 1
    return preferences
