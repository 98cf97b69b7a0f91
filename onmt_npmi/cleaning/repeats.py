"""Duplicates and near-duplicates, in bounded memory. The first that passes the other checks stays."""

import sqlite3
from collections.abc import Iterable

from onmt_npmi.cleaning.results import OK
from onmt_npmi.cleaning.table import Finding
from onmt_npmi.quality.text.pairs import NUMBER_BITS
from onmt_npmi.quality.verdict import DEMOTED

DUPLICATE, NEAR_DUPLICATE = "duplicate", "near_duplicate"
MOST_VARIANTS = 5  # of one template with other numbers: a few are no fault, but a crawl has thousands
_CACHE_KIB = 200_000


class Repeats:
    def __init__(self, kept: Iterable[tuple[int, str]]) -> None:
        """`kept` has the fingerprint and checksum of each pair that an earlier run has let pass."""
        self._database = sqlite3.connect("")  # a temporary file
        self._database.execute(f"pragma cache_size = -{_CACHE_KIB}")
        self._database.execute("create table kept (fingerprint integer primary key, checksum)")
        for fingerprint, checksum in kept:
            self._admit(fingerprint, checksum)

    def mark(self, finding: Finding) -> Finding:
        if finding.reason != OK or (reason := self._admit(finding.fingerprint, finding.checksum)) == OK:
            return finding
        return finding._replace(quality=finding.quality * DEMOTED, reason=reason)

    def close(self) -> None:
        self._database.close()

    def _admit(self, fingerprint: int, checksum: str) -> str:
        """The pair's reason. If that is OK, the pair is noted."""
        key = fingerprint - 2**63  # SQLite's integers have a sign
        first = key >> NUMBER_BITS << NUMBER_BITS
        query = "select fingerprint, checksum from kept where fingerprint between ? and ?"
        variants = dict(self._database.execute(query, (first, first + 2**NUMBER_BITS - 1)))
        if key in variants or len(variants) >= MOST_VARIANTS:
            return DUPLICATE if variants.get(key) == checksum else NEAR_DUPLICATE
        self._database.execute("insert into kept values (?, ?)", (key, checksum))
        return OK
