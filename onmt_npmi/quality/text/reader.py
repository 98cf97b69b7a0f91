"""A corpus group by group: a profile for each pair of languages, and any pairs read against their own."""

from collections.abc import Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from onmt_npmi.errors import UserError
from onmt_npmi.quality.text.form import is_broken
from onmt_npmi.quality.text.groups import Groups
from onmt_npmi.quality.text.pairs import Map, Pairs, TextPair, split
from onmt_npmi.quality.text.profile import Profile
from onmt_npmi.quality.text.scales import Signals

_STAND_IN = [("a", "b")]  # for a sample with nothing to learn from: every word is then unknown


class Readings(NamedTuple):
    """Of B pairs."""

    raw: Signals
    standardised: Signals  # with the faults that are certain
    broken: np.ndarray
    fingerprint: np.ndarray
    group: np.ndarray
    unmatched: np.ndarray  # of objects: for each side, the words without a counterpart


class Reader:
    def __init__(self, sample: Sequence[TextPair], wanted: Sequence[str] = (), each: Map = map) -> None:
        """`sample` is in random order. Groups that are not `wanted` are read as the first that is."""
        self._each = each
        instructive = self._instructive(sample) or _STAND_IN
        self._groups = Groups(instructive)
        self.names = self._groups.names
        if absent := [name for name in wanted if name not in self.names]:
            raise UserError(
                f"--languages: the corpus has {', '.join(self.names)}, but too little of {absent[0]}"
            )
        assigned = self._assign(instructive)
        self.members = {
            group: list(compress(instructive, assigned == group)) or _STAND_IN
            for group, name in enumerate(self.names)
            if name in wanted or not wanted
        }
        self._profiles = {
            group: Profile(members, self._groups.languages[group], each)
            for group, members in self.members.items()
        }

    def read(self, pairs: Sequence[TextPair]) -> Readings:
        """There is at least one pair, and none is too long."""
        groups = self._assign(pairs)
        jobs = [
            (group, part)
            for group in np.unique(groups)
            for part in split(list(compress(pairs, groups == group)))
        ]
        parts = list(self._each(lambda job: self._read_part(*job), jobs))
        order = np.argsort(np.argsort(groups, kind="stable"))

        def join(arrays: Sequence[np.ndarray]) -> np.ndarray:
            return np.concatenate(arrays)[order]

        raw, standardised, *rest = zip(*parts, strict=True)
        signals = (
            {name: join([each[name] for each in kind]) for name in kind[0]} for kind in (raw, standardised)
        )
        return Readings(next(signals), next(signals), *map(join, rest))

    def _read_part(self, group: int, texts: Sequence[TextPair]) -> Readings:
        pairs, read_as = Pairs.read(texts), group if group in self._profiles else min(self._profiles)
        profile = self._profiles[read_as]
        signals, unmatched = profile.read(pairs)
        own, wanted = self._groups.languages[group], self._groups.languages[read_as]
        certain = {
            "no_words": pairs.lacks_words(),
            "copy": pairs.is_copy(),
            "source_language": np.full(len(texts), own[0] != wanted[0]),
            "target_language": np.full(len(texts), own[1] != wanted[1]),
        }
        return Readings(
            raw=signals,
            standardised=profile.scales.standardise(signals) | certain,
            broken=is_broken(pairs.source) | is_broken(pairs.target),
            fingerprint=pairs.fingerprint(),
            group=np.full(len(texts), group),
            unmatched=np.fromiter(unmatched, object),
        )

    def _assign(self, pairs: Sequence[TextPair]) -> np.ndarray:
        if len(self.names) == 1:
            return np.zeros(len(pairs), int)
        return np.concatenate(
            list(self._each(lambda part: self._groups.assign(Pairs.read(part)), split(pairs)))
        )

    def _instructive(self, sample: Sequence[TextPair]) -> list[TextPair]:
        """Without copies, and with each set of stems once: a repeated pair would vouch for itself."""

        def digests(texts: Sequence[TextPair]) -> list[int]:
            pairs = Pairs.read(texts)
            return (pairs.stem_digest() * ~(pairs.is_copy() | pairs.lacks_words())).tolist()

        by_digest = dict(zip(chain.from_iterable(self._each(digests, split(sample))), sample, strict=True))
        return [pair for digest, pair in by_digest.items() if digest]
