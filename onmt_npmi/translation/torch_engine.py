"""OpenNMT-py's search, on a torch model."""

import argparse
import random
from typing import Any

import torch

from onmt_npmi.host.saved_model import masks_padding
from onmt_npmi.host.search import Search
from onmt_npmi.translation.decoding import Candidate, Decoding


class TorchEngine:
    def __init__(
        self, model: torch.nn.Module, vocabs: dict[str, Any], opt: argparse.Namespace, decoding: Decoding
    ) -> None:
        self._search = Search(
            model,
            vocabs,
            opt,
            beam_size=decoding.n_best if decoding.sample else decoding.beam_size,
            n_best=decoding.n_best,
            length_penalty=decoding.length_penalty,
            top_k=(decoding.top_k or len(vocabs["tgt"])) if decoding.sample else 0,
            temperature=decoding.temperature if decoding.sample else 1.0,
        )
        self.masks_padding = masks_padding(opt)
        self._seed = decoding.seed
        self.restart()

    def restart(self) -> None:
        self._seeds = random.Random(self._seed)  # one for each batch

    def search(self, sources: list[list[str]], prefix: list[str], limit: int) -> list[list[Candidate]]:
        found = self._search(sources, prefix, limit, self._seeds.getrandbits(63))
        return [[Candidate.of(*each) for each in beam] for beam in found]
