"""A corpus window by window, on one rank or on several.

Ranks take turns at windows, and rank 0 writes. The windows never move, so neither a kill nor the number of
ranks changes a batch.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from typing import TypeVar

import torch
from tqdm import tqdm

from onmt_npmi.cleaning.corpus import Corpus
from onmt_npmi.cleaning.unfinished import Identity, UnfinishedTable
from onmt_npmi.errors import UserError
from onmt_npmi.ranks import Ranks, join_ranks

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

_SECONDS_TO_JOIN = 1800


def rank_device(name: str) -> torch.device:
    from onmt_npmi.host.saved_model import resolve_device  # brings OpenNMT-py, which `clean` can do without

    device = resolve_device(name)
    if device.type == "cuda" and name in ("auto", "cuda"):
        device = resolve_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


def join(device: torch.device) -> AbstractContextManager[Ranks]:
    return join_ranks(device, backend="gloo", timeout=_SECONDS_TO_JOIN)


def require_agreement(ranks: Ranks, identity: Identity) -> None:
    if any(theirs != identity for theirs in ranks.gather(identity)):
        raise UserError("the ranks were given different models, corpora or options")


def in_windows(
    corpus: Corpus,
    ranks: Ranks,
    table: UnfinishedTable | None,
    window: int,
    score: Callable[[int, list[tuple[str, str]]], list[Result]],
) -> Iterator[list[Result]]:
    """All ranks' results of each round, from where rank 0's `table` ends. `score` takes the first line's number."""
    done = ranks.broadcast(table and table.rows)
    if table and done:
        logger.info("Going on after line %d.", done)
    pairs = islice(corpus.pairs(), done, None)
    with tqdm(
        desc="Scoring", total=corpus.size, initial=done, unit=" pairs", delay=1, disable=not table
    ) as bar:
        for start in range(done, corpus.size, window * ranks.count):
            this_round = enumerate(islice(pairs, window * ranks.count))
            own = [pair for index, pair in this_round if index // window == ranks.rank]
            found = score(start + window * ranks.rank + 1, own) if own else []
            results = [result for theirs in ranks.gather(found) for result in theirs]
            yield results
            bar.update(len(results))
