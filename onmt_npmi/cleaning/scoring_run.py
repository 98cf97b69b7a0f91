"""A whole corpus into a table of scores, window by window, on one rank or on several."""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import torch
from tqdm import tqdm

from onmt_npmi.cleaning.corpus import Corpus
from onmt_npmi.cleaning.results import Scoring
from onmt_npmi.cleaning.scorer import WINDOW, PairScorer
from onmt_npmi.cleaning.table import FORMAT_VERSION, format_header, format_row
from onmt_npmi.cleaning.unfinished import Identity, open_table
from onmt_npmi.errors import UserError
from onmt_npmi.host.saved_model import resolve_device
from onmt_npmi.ranks import Ranks, join_ranks

logger = logging.getLogger(__name__)

_SECONDS_TO_JOIN = 1800


def score_corpus(
    model: Path, corpus: Corpus, out: Path, scoring: Scoring, *, device: str = "auto", restart: bool = False
) -> None:
    """Ranks take turns at windows, and rank 0 writes. The windows never move, so neither a kill nor
    the number of ranks changes a batch."""
    place = _rank_device(device)
    with join_ranks(place, backend="gloo", timeout=_SECONDS_TO_JOIN) as ranks, ExitStack() as stack:
        scorer = PairScorer.load(model, str(place), scoring)
        identity = _identify(model, corpus, scoring)
        if any(theirs != identity for theirs in ranks.gather(identity)):
            raise UserError("the ranks were given different models, corpora or options")
        table = None
        if ranks.rank == 0:
            header = format_header(tokens=scoring.tokens)
            table = stack.enter_context(open_table(out, header, identity, restart=restart))
            if table.rows:
                logger.info("Going on after line %d.", table.rows)
        done = ranks.broadcast(table and table.rows)
        bar = tqdm(desc="Scoring", total=corpus.size, initial=done, unit=" pairs", delay=1, disable=not table)
        with bar:
            for own_rows in _own_windows(scorer, corpus, done, ranks):
                rows = [row for window in ranks.gather(own_rows) for row in window]
                if table:
                    table.append(rows)
                    bar.update(len(rows))
    if ranks.rank == 0:
        logger.info("Wrote %s: %s rows.", out, f"{corpus.size:,}")


def _own_windows(scorer: PairScorer, corpus: Corpus, done: int, ranks: Ranks) -> Iterator[list[str]]:
    """This rank's rows in each round. In the last round it may have none."""
    numbered = islice(enumerate(corpus.pairs(), start=1), done, None)
    for _ in range(done, corpus.size, WINDOW * ranks.count):
        this_round = enumerate(islice(numbered, WINDOW * ranks.count))
        window = [item for index, item in this_round if index // WINDOW == ranks.rank]
        scores = scorer.score(pair for _, pair in window)
        yield [
            format_row(line, *pair, score, tokens=scorer.scoring.tokens)
            for (line, pair), score in zip(window, scores, strict=True)
        ]


def _identify(model: Path, corpus: Corpus, scoring: Scoring) -> Identity:
    """By content, so that files may move between a kill and the next run."""
    return {
        "model": _digest(model),
        "source file": _digest(corpus.source),
        "target file": _digest(corpus.target),
        "--encoding": corpus.encoding,
        "--max-tokens": scoring.max_tokens,
        "--tokens": scoring.tokens,
        "format": FORMAT_VERSION,
    }


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def _rank_device(name: str) -> torch.device:
    device = resolve_device(name)
    if device.type == "cuda" and name in ("auto", "cuda"):
        device = resolve_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device
