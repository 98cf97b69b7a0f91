"""What a model thinks of the two translations of each preference."""

from collections.abc import Iterable

import numpy as np
import torch

from onmt_npmi.data.batch import BatchSize, Pair, collate, to_device
from onmt_npmi.host.models.scorers import Head, Scorer
from onmt_npmi.host.search import borrowed
from onmt_npmi.models.model import Model
from onmt_npmi.preferences.records import Preference

_BATCH = BatchSize(size=2_048)


def encode(model: Model, preferences: Iterable[Preference]) -> list[Pair]:
    """Two pairs for each preference, the chosen one first."""
    tokenizer, vocabs = model.tokenizer, model.network().vocabs
    pairs = []
    for source, *targets in preferences:
        ids = np.array(vocabs["src"](tokenizer.encode_source(source)))
        pairs += [Pair(ids, np.array(vocabs["tgt"](tokenizer.encode_target(each)))) for each in targets]
    return pairs


def lengths_of(pairs: list[Pair]) -> np.ndarray:
    """[pairs, 2] of the source and the target."""
    return np.array([(len(pair.source), len(pair.target)) for pair in pairs], dtype=np.int64).reshape(-1, 2)


def log_probabilities(model: Model, pairs: list[Pair]) -> np.ndarray:
    """[preferences, 2] log p(chosen | source) and log p(rejected | source), with EOS, in float32."""
    network = model.network()
    scorer, found = Scorer(network.model, Head()), np.zeros(len(pairs), dtype=np.float32)
    with borrowed(network.model), torch.no_grad():
        for rows in _BATCH.split(*lengths_of(pairs).T):
            batch = collate([pairs[row] for row in rows], network.vocabs)
            found[rows] = scorer(to_device(batch, torch.device(model.device))).logprob.sum(1).cpu().numpy()
    return found.reshape(-1, 2)
