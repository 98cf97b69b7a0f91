"""CTranslate2's search, on an exported folder."""

import json
import os
import random
import sys
import threading
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import ctranslate2

from onmt_npmi.checkpoints.export import VOCABULARY_MAP
from onmt_npmi.errors import UserError
from onmt_npmi.files import atomic_write
from onmt_npmi.models.model import Model, load_model
from onmt_npmi.translation.cublas import load_cublas
from onmt_npmi.translation.decoding import Candidate, Decoding

if TYPE_CHECKING:
    import torch

_SEEDING = threading.Lock()  # CTranslate2 has one seed for the whole process
_WORKERS: "WeakKeyDictionary[Model, ctranslate2.Translator]" = WeakKeyDictionary()  # for beam search


def write_shortlist(folder: Path, tokens: Iterable[str]) -> None:
    """Beam search with this export will then score these target tokens alone, and the special ones."""
    writable = (token for token in tokens if not set(token) & set(" \t\r\n"))
    with atomic_write(folder / VOCABULARY_MAP) as file:
        file.write(f"\t{' '.join(sorted(writable))}\n")  # a rule with no source side always applies


class CTranslate2Engine:
    masks_padding = True

    def __init__(self, folder: Path | Model, device: "torch.device | str", decoding: Decoding) -> None:
        self._model, self._decoding = load_model(folder, str(device)), decoding
        # In older releases a worker reads the seed only at its first draw, so each series of samples has its own.
        self._unused = [_start_workers(self._model)] if decoding.sample else []
        if not decoding.sample and self._model not in _WORKERS:
            _WORKERS[self._model] = _start_workers(self._model)
        self._workers = None if decoding.sample else _WORKERS[self._model]
        self._strategy = self._choose_strategy()
        self.restart()

    def restart(self) -> None:
        self._seeds = random.Random(self._decoding.seed)  # one for each batch
        if self._decoding.sample:
            self._workers = None

    def search(self, sources: list[list[str]], prefix: list[str], limit: int) -> list[list[Candidate]]:
        decoding = self._decoding
        with _SEEDING if decoding.sample else nullcontext():
            if self._workers is None:
                self._workers = self._unused.pop() if self._unused else _start_workers(self._model)
            if decoding.sample:
                ctranslate2.set_random_seed(self._seeds.getrandbits(31))  # it takes no more
            results = self._workers.translate_batch(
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
        decoding, folder = self._decoding, self._model.path
        if not decoding.sample:
            return {"beam_size": decoding.beam_size, "use_vmap": (folder / VOCABULARY_MAP).is_file()}
        vocabulary = max(folder.glob("*_vocabulary.json"))  # the target's, or the shared one
        top_k = min(decoding.top_k, len(json.loads(vocabulary.read_bytes())))  # it refuses a larger one
        return {"beam_size": 1, "sampling_topk": top_k, "sampling_temperature": decoding.temperature}

    def _candidate(self, tokens: list[str], score: float) -> Candidate:
        return Candidate.of(tokens, score * len(tokens) ** self._decoding.length_penalty, score)


def _start_workers(model: Model) -> ctranslate2.Translator:
    kind, _, index = model.device.partition(":")
    if kind == "cuda":
        load_cublas()
    try:
        return ctranslate2.Translator(
            str(model.path), device=kind, device_index=int(index or 0), intra_threads=_count_threads()
        )
    except (RuntimeError, ValueError) as error:
        raise UserError(f"{model.path}: CTranslate2 cannot load this model: {error}") from None


def _count_threads() -> int:
    """As many as torch uses, or would. CTranslate2's own default stops at four."""
    if "torch" in sys.modules:
        import torch

        return torch.get_num_threads()
    if "OMP_NUM_THREADS" in os.environ:
        return 0  # CTranslate2 reads it
    from joblib import cpu_count

    return cpu_count(only_physical_cores=True)
