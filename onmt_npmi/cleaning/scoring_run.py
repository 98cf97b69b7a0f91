"""A whole corpus into a table of scores, window by window, on one rank or on several."""

import logging
from contextlib import ExitStack
from pathlib import Path

from onmt_npmi.cleaning.corpus import Corpus, digest
from onmt_npmi.cleaning.model_trial import TRIAL_PAIRS, try_model
from onmt_npmi.cleaning.results import Scoring
from onmt_npmi.cleaning.sampling import draw_sample
from onmt_npmi.cleaning.scorer import WINDOW, PairScorer
from onmt_npmi.cleaning.table import FORMAT_VERSION, format_header, format_row
from onmt_npmi.cleaning.unfinished import Identity, open_table
from onmt_npmi.cleaning.windows import in_windows, join, rank_device, require_agreement

logger = logging.getLogger(__name__)


def score_corpus(
    model: Path, corpus: Corpus, out: Path, scoring: Scoring, *, device: str = "auto", restart: bool = False
) -> None:
    place = rank_device(device)
    with join(place) as ranks, ExitStack() as stack:
        scorer = PairScorer.load(model, str(place), scoring)
        identity = _identify(model, corpus, scoring)
        require_agreement(ranks, identity)
        table = None
        if ranks.rank == 0:
            header = format_header(tokens=scoring.tokens)
            table = stack.enter_context(open_table(out, header, identity, restart=restart))
            if warning := try_model(scorer, draw_sample(corpus, TRIAL_PAIRS)).warning:
                logger.warning(warning)

        def score(first: int, pairs: list[tuple[str, str]]) -> list[str]:
            scored = enumerate(zip(pairs, scorer.score(pairs), strict=True), start=first)
            return [format_row(line, *pair, found, tokens=scoring.tokens) for line, (pair, found) in scored]

        for rows in in_windows(corpus, ranks, table, WINDOW, score):
            if table:
                table.append(rows)
    if ranks.rank == 0:
        logger.info("Wrote %s: %s rows.", out, f"{corpus.size:,}")


def _identify(model: Path, corpus: Corpus, scoring: Scoring) -> Identity:
    return {
        "model": digest(model),
        **corpus.identity(),
        "--max-tokens": scoring.max_tokens,
        "--tokens": scoring.tokens,
        "format": FORMAT_VERSION,
    }
