"""`clean` from end to end: learn from a sample, judge every pair, cut, and report."""

import json
import logging
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from onmt_npmi.cleaning.corpus import Corpus, ScoredCorpus, digest, require_output
from onmt_npmi.cleaning.corpus_judge import METHOD_VERSION, CorpusJudge, signal_names
from onmt_npmi.cleaning.filtering import (
    LOW_SCORE,
    Filtered,
    filter_corpus,
    require_free_folder,
    require_one_cut,
)
from onmt_npmi.cleaning.repeats import DUPLICATE, NEAR_DUPLICATE, Repeats
from onmt_npmi.cleaning.report import write_report
from onmt_npmi.cleaning.results import OK
from onmt_npmi.cleaning.sampling import draw_sample
from onmt_npmi.cleaning.table import FORMAT_VERSION, format_finding, format_findings_header, read_kept
from onmt_npmi.cleaning.unfinished import Identity, UnfinishedTable, open_table, unfinished_folder
from onmt_npmi.cleaning.windows import in_windows, join, rank_device, require_agreement
from onmt_npmi.errors import UserError
from onmt_npmi.files import sole_writer_in, write_json
from onmt_npmi.quality.checks import WEIGHTS_FILE
from onmt_npmi.quality.verdict import CUT
from onmt_npmi.ranks import Ranks

logger = logging.getLogger(__name__)

TABLE, REPORT, RECORD = "scores.tsv", "report.html", "clean.json"
RECORD_FORMAT = "onmt-npmi clean 1"
WINDOW, NEURAL_WINDOW = 16_384, 512  # pairs between two saves

_NO_FAULTS = (OK, LOW_SCORE, DUPLICATE, NEAR_DUPLICATE)
_MOST_THREADS = 4  # reading and writing hold Python's lock, so more would only take memory


@dataclass(frozen=True, kw_only=True)
class Cleaning:
    encoder: str | None = None  # a name on the model hub, or a folder
    model: Path | None = None
    languages: tuple[str, ...] = ()  # the groups to keep, such as "cs-en"; by default all
    keep_duplicates: bool = False
    keep: float | None = None  # the cut; by default, a quality of 0.5
    minimum: float | None = None
    device: str = "auto"
    restart: bool = False

    def __post_init__(self) -> None:
        require_one_cut(**self.cut)

    @property
    def cut(self) -> dict[str, float | None]:
        return {
            "keep": self.keep,
            "minimum": CUT if self.keep is None and self.minimum is None else self.minimum,
        }

    @property
    def is_neural(self) -> bool:
        return bool(self.encoder or self.model)


def clean_corpus(corpus: Corpus, out: Path, cleaning: Cleaning) -> Filtered | None:
    """Fill the folder `out`. Under torchrun, rank 0 does that, and the others return None."""
    device = rank_device(cleaning.device) if cleaning.is_neural else torch.device("cpu")
    with ExitStack() as claim:
        with join(device) as ranks:
            identity, is_scored = _identify(corpus, cleaning), False
            require_agreement(ranks, identity)
            if ranks.rank == 0:
                claim.enter_context(sole_writer_in(out))
                record = _earlier_record(out, corpus)
                is_scored = not cleaning.restart and _still_holds(record, identity, out / TABLE)
            if not ranks.broadcast(is_scored):
                _write_table(corpus, out, cleaning, identity, ranks)
        return _cut_and_report(corpus, out, cleaning) if ranks.rank == 0 else None


def _write_table(corpus: Corpus, out: Path, cleaning: Cleaning, identity: Identity, ranks: Ranks) -> None:
    with ExitStack() as stack:
        table: UnfinishedTable | None = None
        if ranks.rank == 0:
            header = format_findings_header(
                signal_names(encoder=bool(cleaning.encoder), model=bool(cleaning.model))
            )
            table = stack.enter_context(open_table(out / TABLE, header, identity, restart=cleaning.restart))
        pool = stack.enter_context(ThreadPoolExecutor(min(torch.get_num_threads(), _MOST_THREADS)))
        judge = _learn(corpus, cleaning, ranks.device, pool)
        repeats = stack.enter_context(closing(Repeats(read_kept(table.rows_path) if table else ())))
        if table:
            for group in judge.groups:
                logger.info("%s", group)

        window = NEURAL_WINDOW if cleaning.is_neural else WINDOW
        for findings in in_windows(corpus, ranks, table, window, lambda _, pairs: judge.findings(pairs)):
            if table:
                final = findings if cleaning.keep_duplicates else map(repeats.mark, findings)
                table.append([format_finding(*each) for each in enumerate(final, start=table.rows + 1)])
        if table:
            record = {"format": RECORD_FORMAT, "identity": identity, "table": digest(table.rows_path)}
            groups = [group.as_json() for group in judge.groups]
            write_json(out / RECORD, {**record, "groups": groups, "warnings": judge.warnings})


def _learn(corpus: Corpus, cleaning: Cleaning, device: torch.device, pool: ThreadPoolExecutor) -> CorpusJudge:
    """Every rank, and a resumed run, learns the same from the same sample, so nothing of it is stored."""
    encoder = scorer = None
    if cleaning.encoder:
        from onmt_npmi.evaluation.encoder import Encoder

        encoder = Encoder.load(cleaning.encoder, device)
    if cleaning.model:
        from onmt_npmi.cleaning.scorer import PairScorer

        scorer = PairScorer.load(cleaning.model, str(device))
    sample = draw_sample(corpus)
    return CorpusJudge(sample, languages=cleaning.languages, encoder=encoder, scorer=scorer, each=pool.map)


def _cut_and_report(corpus: Corpus, out: Path, cleaning: Cleaning) -> Filtered:
    scored = ScoredCorpus(corpus=corpus, table=out / TABLE)
    warnings = json.loads((out / RECORD).read_text(encoding="utf-8"))["warnings"]
    filtered = filter_corpus(scored, out, **cleaning.cut)
    reasons = Counter(filtered.rejected_by_reason) + Counter(filtered.kept_by_reason)
    faulty = sum(count for reason, count in reasons.items() if reason not in _NO_FAULTS)
    if faulty > corpus.size / 2:
        warnings.append(f"Most of this corpus is bad: {faulty:,} of its {corpus.size:,} pairs have a fault.")
    write_report(scored, out / REPORT, warnings=warnings)
    for warning in warnings:
        logger.warning(warning)
    return filtered


def _identify(corpus: Corpus, cleaning: Cleaning) -> Identity:
    return {
        **corpus.identity(),
        "--encoder": cleaning.encoder,
        "--model": cleaning.model and digest(cleaning.model),
        "--languages": sorted(cleaning.languages),
        "--keep-duplicates": cleaning.keep_duplicates,
        "version of onmt-npmi": [FORMAT_VERSION, METHOD_VERSION, digest(WEIGHTS_FILE)],
    }


def _earlier_record(out: Path, corpus: Corpus) -> dict[str, Any]:
    """The user does not name the files in `out`, so they may replace those of an earlier run only."""
    require_free_folder(out, corpus, corpus.paths)
    existing = [out / name for name in (TABLE, REPORT, RECORD) if (out / name).exists()]
    for path in existing:
        require_output(path, corpus.paths)
    try:
        record = json.loads((out / RECORD).read_bytes()) if existing else {}
        if not existing or record["format"] == RECORD_FORMAT:
            return record
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        pass
    raise UserError(
        f"{existing[0]}: is not from this version of `onmt-npmi clean`; choose another folder for --out"
    )


def _still_holds(record: dict[str, Any], identity: Identity, table: Path) -> bool:
    if record.get("identity") != identity or not table.exists():
        return False
    if record.get("table") == digest(table):
        return True
    if unfinished_folder(table).exists():  # a kill came between the new record and the new table
        return False
    raise UserError(
        f"{table}: has been edited. Cut it with `onmt-npmi filter`, or add --restart to score anew and replace it"
    )
