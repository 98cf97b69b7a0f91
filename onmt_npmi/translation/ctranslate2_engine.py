"""CTranslate2's search, on an exported folder."""

import json
import random
from collections.abc import Iterable
from pathlib import Path

import ctranslate2
import torch
from onmt.constants import DefaultTokens

from onmt_npmi.errors import UserError
from onmt_npmi.files import atomic_write
from onmt_npmi.translation.decoding import Candidate, Decoding

_VOCABULARY_MAP = "vmap.txt"  # CTranslate2's name


def write_shortlist(folder: Path, tokens: Iterable[str]) -> None:
    """Beam search with this export will then score these target tokens alone, and the special ones."""
    writable = (token for token in tokens if not set(token) & set(" \t\r\n"))
    with atomic_write(folder / _VOCABULARY_MAP) as file:
        file.write(f"\t{' '.join(sorted(writable))}\n")  # a rule with no source side always applies


class CTranslate2Engine:
    masks_padding = True

    def __init__(self, folder: Path, device: torch.device, decoding: Decoding) -> None:
        self._folder, self._device, self._decoding = folder, device, decoding
        self._has_sampled = False
        self._model = self._load()
        self._strategy = self._choose_strategy()

    def restart(self) -> None:
        # A worker thread reads the seed only at its first draw, so starting over takes new workers.
        if self._has_sampled:
            del self._model
            self._model, self._has_sampled = self._load(), False

    def search(self, sources: list[list[str]], prefix: list[str], limit: int) -> list[list[Candidate]]:
        decoding = self._decoding
        if decoding.sample:
            ctranslate2.set_random_seed(random.Random(decoding.seed).getrandbits(31))  # it takes no more
            self._has_sampled = True
        results = self._model.translate_batch(
            sources,
            target_prefix=[prefix] * len(sources) if prefix else None,
            num_hypotheses=decoding.n_best,
            length_penalty=decoding.length_penalty,
            max_input_length=0,  # by default it cuts long sources, silently
            min_decoding_length=0,
            max_decoding_length=len(prefix) + limit,
            return_scores=True,
            return_end_token=True,
            **self._strategy,
        )
        return [list(map(self._candidate, result.hypotheses, result.scores)) for result in results]

    def _choose_strategy(self) -> dict[str, float]:
        decoding = self._decoding
        if not decoding.sample:
            return {"beam_size": decoding.beam_size, "use_vmap": (self._folder / _VOCABULARY_MAP).is_file()}
        vocabulary = max(self._folder.glob("*_vocabulary.json"))  # the target's, or the shared one
        top_k = min(decoding.top_k, len(json.loads(vocabulary.read_bytes())))  # it refuses a larger one
        return {"beam_size": 1, "sampling_topk": top_k, "sampling_temperature": decoding.temperature}

    def _candidate(self, tokens: list[str], score: float) -> Candidate:
        finished = tokens[-1:] == [DefaultTokens.EOS]
        log_prob = score * len(tokens) ** self._decoding.length_penalty
        return Candidate(
            tokens=tokens[:-1] if finished else tokens, log_prob=log_prob, score=score, finished=finished
        )

    def _load(self) -> ctranslate2.Translator:
        try:
            return ctranslate2.Translator(
                str(self._folder),
                device=self._device.type,
                device_index=self._device.index or 0,
                intra_threads=torch.get_num_threads(),
            )
        except (RuntimeError, ValueError) as error:
            raise UserError(f"{self._folder}: CTranslate2 cannot load this model: {error}") from None
