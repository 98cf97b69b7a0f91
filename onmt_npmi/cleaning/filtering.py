"""Cut a scored corpus in two. Every pair ends up on one side, as it was and in its order."""

import csv
import math
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from onmt_npmi.cleaning.corpus import Corpus, OneFileCorpus, ScoredCorpus, require_no_input, require_output
from onmt_npmi.cleaning.results import OK
from onmt_npmi.errors import UserError
from onmt_npmi.files import atomic_write, sole_writer_in, write_json
from onmt_npmi.progress import track

SUMMARY_FORMAT = "onmt-npmi filter 1"
LOW_SCORE = "low_score"  # the reason of a rejected pair in which scoring saw no particular fault

_TEXTS = ("kept.src", "kept.tgt", "rejected.src", "rejected.tgt")
_LIST, _SUMMARY = "rejected.tsv", "summary.json"
_CELL_LENGTH = 1000  # characters of a sentence in the list


@dataclass(frozen=True, kw_only=True)
class Filtered:
    column: str
    pairs: int
    kept: int
    lowest_kept: float | None
    rejected_by_reason: dict[str, int]  # commonest first
    kept_by_reason: dict[str, int]

    def describe(self, out: Path) -> str:
        kept = f"Kept {self.kept:,} of {self.pairs:,} pairs"
        if self.lowest_kept is not None:
            kept += f" ({self.kept / self.pairs:.1%}), with {self.column} {self.lowest_kept:g} or more"
        lines = [
            f"{kept}: {out / _TEXTS[0]}, {out / _TEXTS[1]}",
            f"Rejected {self.pairs - self.kept:,}: {out / _LIST}",
            *(f"{count:>12,}  {reason}" for reason, count in self.rejected_by_reason.items()),
        ]
        if faults := [f"{count:,} {reason}" for reason, count in self.kept_by_reason.items() if reason != OK]:
            lines.append(f"This cut keeps pairs that have a fault: {', '.join(faults)}")
        return "\n".join(lines)


@dataclass
class _Cut:
    threshold: float
    ties: float = math.inf  # how many more pairs right on the threshold may stay

    def keeps(self, score: float) -> bool:
        if score == self.threshold > -math.inf and self.ties > 0:
            self.ties -= 1
            return True
        return score > self.threshold


def filter_corpus(
    scored: ScoredCorpus, out: Path, *, keep: float | None = None, minimum: float | None = None
) -> Filtered:
    """Keep the best share `keep` of the pairs, or those that score `minimum` or more."""
    require_free_folder(out, scored.corpus, scored.paths)
    require_one_cut(keep, minimum)
    with sole_writer_in(out):
        cut = _cut_at_share(scored, keep or 0) if minimum is None else _Cut(minimum)
        return _write_cut(scored, cut, out)


def _write_cut(scored: ScoredCorpus, cut: _Cut, out: Path) -> Filtered:
    reasons: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    lowest, flags = math.inf, bytearray()
    with ExitStack() as stack:
        *texts, listing = (stack.enter_context(atomic_write(out / name)) for name in (*_TEXTS, _LIST))
        rejected = csv.writer(listing, delimiter="\t", lineterminator="\n")
        rejected.writerow(["line", scored.column, "reason", "source", "target"])
        for row, *pair in track(scored.pairs("keep"), "Filtering", total=scored.corpus.size, unit="pairs"):
            kept = cut.keeps(row.score)
            flags.append(kept)
            for file, text in zip(texts[:2] if kept else texts[2:], pair, strict=True):
                file.write(f"{text}\n")
            reason = LOW_SCORE if row.reason == OK and not kept else row.reason
            reasons[kept][reason] += 1
            if kept:
                lowest = min(lowest, row.score)
            else:
                score = row.score if row.scored else math.nan
                rejected.writerow([row.line, f"{score:.6g}", *map(_as_cell, (reason, *pair))])
        filtered = Filtered(
            column=scored.column,
            pairs=scored.corpus.size,
            kept=reasons[True].total(),
            lowest_kept=lowest if reasons[True] else None,
            rejected_by_reason=dict(reasons[False].most_common()),
            kept_by_reason=dict(reasons[True].most_common()),
        )
        for file in (*texts, listing):  # a full disk must show before the earlier cut is touched
            file.flush()
            os.fsync(file.fileno())
        write_json(out / _SUMMARY, {"format": SUMMARY_FORMAT, **asdict(filtered)})
        for name in (*_TEXTS, _LIST):  # a kill must not leave an old kept.src beside a new kept.tgt
            (out / name).resolve().unlink(missing_ok=True)
        for path in _row_files(scored.corpus, out):
            path.resolve().unlink(missing_ok=True)
    if isinstance(scored.corpus, OneFileCorpus):
        kept_rows, rejected_rows = _row_files(scored.corpus, out)
        scored.corpus.file.write_rows(kept_rows, flags)
        scored.corpus.file.write_rows(rejected_rows, (not flag for flag in flags), skipped=True)
    return filtered


def _row_files(corpus: Corpus, out: Path) -> list[Path]:
    """A corpus in one file is also cut in its own format. The name `rejected.tsv` is taken."""
    suffix = corpus.file.suffix if isinstance(corpus, OneFileCorpus) else ""
    return [out / f"{name}{suffix}" for name in ("kept", "rejected.rows") if suffix]


def require_one_cut(keep: float | None, minimum: float | None) -> None:
    if (keep is None) == (minimum is None):
        raise UserError("give either --keep SHARE or --min SCORE")
    if minimum is not None and math.isnan(minimum):
        raise UserError("--min must be a number")
    if keep is not None and not 0 <= keep <= 1:
        raise UserError(f"--keep is a share from 0 to 1, such as 0.8 for 80%, not {keep:g}")


def _cut_at_share(scored: ScoredCorpus, keep: float) -> _Cut:
    rows = track(scored.rows(), "Reading scores", total=scored.corpus.size, unit="pairs")
    scores = np.fromiter((row.score for row in rows), dtype=np.float64)
    wanted = round(keep * len(scores))
    if not wanted:
        return _Cut(math.inf)
    scores.partition(-wanted)
    threshold = float(scores[-wanted])
    return _Cut(threshold, ties=int((scores[-wanted:] == threshold).sum()))


def require_free_folder(out: Path, corpus: Corpus, inputs: Sequence[Path]) -> None:
    """The user does not name these files, so they may replace an earlier cut only."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out}: is a file; name a folder for the kept and the rejected pairs")
    existing = [out / name for name in (*_TEXTS, _LIST, _SUMMARY) if (out / name).exists()]
    for path in existing:
        require_output(path, inputs)
    for path in (path for path in _row_files(corpus, out) if path.exists()):
        require_no_input(path, inputs)
        existing.append(path)
    if existing and not (
        out / _SUMMARY in existing and SUMMARY_FORMAT.encode() in (out / _SUMMARY).read_bytes()
    ):
        raise UserError(f"{existing[0]}: is not from `onmt-npmi filter`; choose another folder for --out")


def _as_cell(text: str) -> str:
    """On one line, and never a spreadsheet's formula."""
    text = " ".join(text[:_CELL_LENGTH].split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
