"""Seeded noise of the kinds found in crawled corpora, with a label for each pair."""

import random
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

CLEAN = "clean"
_NAMES = ("Berlin", "Boston", "Dublin", "Lima", "London", "Madrid", "Oslo", "Paris", "Sydney", "Toronto")


class Row(NamedTuple):
    """One sentence in three languages."""

    source: str
    target: str
    foreign: str


class Draw(NamedTuple):
    """What a kind of noise may use to spoil `row`."""

    row: Row
    following: Row
    unrelated: Row
    random: random.Random


class LabelledPair(NamedTuple):
    source: str
    target: str
    kind: str


def _head(text: str, share: float) -> str:
    words = text.split()
    return " ".join(words[: max(int(len(words) * share), 1)])


def _tail(text: str, share: float) -> str:
    words = text.split()
    return " ".join(words[-max(int(len(words) * share), 1) :])


def _omit_tail(draw: Draw, text: str) -> str:
    """Half of these end in a full stop, so that punctuation does not give them away."""
    return _head(text, draw.random.uniform(0.4, 0.7)) + draw.random.choice(["", "."])


def _omit_head(draw: Draw, text: str) -> str:
    rest = _tail(text, draw.random.uniform(0.4, 0.7))
    return draw.random.choice([rest, rest[:1].upper() + rest[1:]])


def _addition(draw: Draw) -> str:
    return _head(draw.unrelated.target, draw.random.uniform(0.5, 1.1))


def _near_copy(draw: Draw) -> str:
    """The source with up to three words in ten dropped, misspelt or put in the target's language."""
    words = draw.row.source.split()
    edits = max(round(len(words) * draw.random.uniform(0.1, 0.3)), 1)
    for index in draw.random.sample(range(len(words)), edits):
        words[index] = draw.random.choice(
            ["", words[index][:-1], draw.random.choice(draw.row.target.split())]
        )
    text = " ".join(filter(None, words)) or draw.row.source
    return draw.random.choice([text, text.lower()])


def _other_name(draw: Draw) -> tuple[str, str]:
    """The same template on both sides, filled with different names."""
    first, second = draw.random.sample(_NAMES, 2)
    return f"{first}: {draw.row.source}", f"{second}: {draw.row.target}"


def _other_number(draw: Draw) -> tuple[str, str]:
    first, second = draw.random.sample(range(1950, 2030), 2)
    return f"{draw.row.source} ({first})", f"{draw.row.target} ({second})"


def _keywords(draw: Draw) -> tuple[str, str]:
    """Two lists that share about half of their entries."""

    def listed(*texts: str) -> str:
        words = [word for text in texts for word in sorted(text.strip(".").split(), key=len)[-3:]]
        return ", ".join(draw.random.sample(words, len(words)))

    return listed(draw.row.source, draw.following.source), listed(draw.row.target, draw.unrelated.target)


# Most of their words match, as in a real crawl's bad pairs. Only `clean` is meant to find them.
CRAWL_KINDS = {"other_name": _other_name, "other_number": _other_number, "keywords": _keywords}

KINDS: dict[str, Callable[[Draw], tuple[str, str]]] = {
    "misaligned": lambda d: (d.row.source, d.unrelated.target),
    "off_by_one": lambda d: (d.row.source, d.following.target),
    "copy": lambda d: (d.row.source, d.row.source),
    "near_copy": lambda d: (d.row.source, _near_copy(d)),
    "half_length": lambda d: (d.row.source, _head(d.row.target, 0.5)),
    "omitted_head": lambda d: (d.row.source, _omit_head(d, d.row.target)),
    "omitted_tail": lambda d: (d.row.source, _omit_tail(d, d.row.target)),
    "added_head": lambda d: (d.row.source, f"{_addition(d)} {d.row.target}"),
    "added_tail": lambda d: (d.row.source, f"{d.row.target} {_addition(d)}"),
    "cut_source": lambda d: (d.random.choice([_omit_head, _omit_tail])(d, d.row.source), d.row.target),
    "foreign_source": lambda d: (d.row.foreign, d.row.target),
    "foreign_target": lambda d: (d.row.source, d.row.foreign),
    "swapped": lambda d: (d.row.target, d.row.source),
}

MIXTURES: dict[str, dict[str, float]] = {
    "clean": {},
    "noisy": {"misaligned": 0.25, "copy": 0.1, "half_length": 0.1},
    "varied": {**dict.fromkeys(KINDS, 0.03), "misaligned": 0.09},
    "crawl": {**dict.fromkeys([*CRAWL_KINDS, "added_tail"], 0.06), "misaligned": 0.05, "near_copy": 0.03},
    "other": dict.fromkeys(["off_by_one", "near_copy", "omitted_head", "added_tail", "foreign_target"], 0.1),
}


def add_noise(rows: Sequence[Row], shares: Mapping[str, float], seed: int) -> list[LabelledPair]:
    """The pairs in their order, with exactly each kind's share of them spoilt."""
    generator = random.Random(seed)
    kinds = [kind for kind, share in shares.items() for _ in range(round(share * len(rows)))]
    if len(kinds) > len(rows):
        raise ValueError("the shares of noise add up to more than 1")
    kinds += [CLEAN] * (len(rows) - len(kinds))
    generator.shuffle(kinds)

    pairs = []
    for index, (row, kind) in enumerate(zip(rows, kinds, strict=True)):
        unrelated = rows[(index + generator.randrange(1, len(rows))) % len(rows)]
        draw = Draw(row, rows[(index + 1) % len(rows)], unrelated, generator)
        source, target = (row.source, row.target) if kind == CLEAN else (KINDS | CRAWL_KINDS)[kind](draw)
        pairs.append(LabelledPair(source, target, kind))
    return pairs
