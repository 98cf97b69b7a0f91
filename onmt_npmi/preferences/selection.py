"""Which preferences can be learnt from, and which stage gets each."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from onmt_npmi.datasets.splits import spelling
from onmt_npmi.errors import UserError
from onmt_npmi.host.tokenizer import Tokenizer
from onmt_npmi.preferences.records import Preference

MAX_TOKENS = 512  # in each of the three texts
MOST_HELD_OUT = 1_000  # sources

SKIPS = {
    "tied": "are ties",
    "identical": "have the same translation twice",
    "blank": "have a blank text",
    "too_long": f"have a text of over {MAX_TOKENS} tokens",
}


def usable(
    preferences: Iterable[Preference], tokenizer: Tokenizer, skipped: Counter[str]
) -> Iterator[Preference]:
    """Judged by the model's tokens, since two spellings may be the same to it."""
    for preference in preferences:
        source = tokenizer.encode_source(preference.source)
        chosen, rejected = map(tokenizer.encode_target, preference[1:])
        if not (source and chosen and rejected):
            skipped["blank"] += 1
        elif chosen == rejected:
            skipped["identical"] += 1
        elif max(map(len, (source, chosen, rejected))) > MAX_TOKENS:
            skipped["too_long"] += 1
        else:
            yield preference


def divide(
    preferences: Iterable[Preference], *, stages: int, held_out: float, seed: int
) -> tuple[list[Preference], list[list[Preference]]]:
    """The held-out preferences, and each stage's. Those of one source stay together."""
    by_source = defaultdict(list)
    for preference in preferences:
        by_source[spelling(preference.source)].append(preference)
    groups = list(by_source.values())
    random.Random(seed).shuffle(groups)
    kept = min(int(held_out * len(groups)), MOST_HELD_OUT)
    if len(groups) - kept < stages:
        raise UserError(
            f"each of the {stages} stages needs a source of its own, "
            f"but the usable preferences leave {len(groups) - kept}"
        )
    shares = [groups[:kept], *(groups[kept + stage :: stages] for stage in range(stages))]
    held, *parts = ([each for group in share for each in group] for share in shares)
    return held, parts
