"""The host's own search, on a torch model that may be in the middle of training."""

import argparse
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from onmt.constants import DefaultTokens
from onmt.translate import GNMTGlobalScorer
from onmt.translate import Translator as HostTranslator
from torch.nn.utils.rnn import pad_sequence

from onmt_npmi.errors import UserError
from onmt_npmi.host.saved_model import masks_padding
from onmt_npmi.translation.decoding import Candidate, Decoding


class TorchEngine:
    def __init__(
        self, model: torch.nn.Module, vocabs: dict[str, Any], opt: argparse.Namespace, decoding: Decoding
    ) -> None:
        if opt.model_task != "seq2seq":
            raise UserError("this is a language model, which cannot translate")
        if opt.copy_attn or "src_feats" in vocabs:
            raise UserError("a model with copy attention or source features needs onmt_translate")
        self.masks_padding = masks_padding(opt)
        self._model, self._vocabs, self._decoding = model, vocabs, decoding
        self._target_tokens: list[str] = vocabs["tgt"].ids_to_tokens
        penalty = "avg" if decoding.length_penalty else None
        self._host = HostTranslator(
            model,
            vocabs,
            n_best=decoding.n_best,
            beam_size=decoding.n_best if decoding.sample else decoding.beam_size,
            random_sampling_topk=min(decoding.top_k or -1, len(vocabs["tgt"])) if decoding.sample else 0,
            random_sampling_temp=decoding.temperature,
            max_length_ratio=0,  # it would measure the batch's longest source
            global_scorer=GNMTGlobalScorer(decoding.length_penalty, 0.0, penalty, None),
            dump_beam="",
        )
        self.restart()

    def restart(self) -> None:
        self._seeds = random.Random(self._decoding.seed)

    def search(self, sources: list[list[str]], prefix: list[str], limit: int) -> list[list[Candidate]]:
        device = next(self._model.parameters()).device
        source_vocab = self._vocabs["src"]
        ids = [torch.tensor(source_vocab(tokens)) for tokens in sources]
        source = pad_sequence(ids, batch_first=True, padding_value=source_vocab[DefaultTokens.PAD])
        batch = {
            "src": source.unsqueeze(-1).to(device),  # [B, S, 1]
            "srclen": torch.tensor([len(tokens) for tokens in sources], device=device),  # [B]
        }
        if prefix:
            forced = self._vocabs["tgt"]([DefaultTokens.BOS, *prefix, DefaultTokens.EOS])
            batch["tgt"] = torch.tensor([forced] * len(sources), device=device).unsqueeze(-1)  # [B, P + 2, 1]
        self._host.tgt_file_prefix = bool(prefix)
        self._host.max_length = limit
        with _borrowed(self._model), _seeded(self._seeds.getrandbits(63), device):
            found = self._host.translate_batch(batch, attn_debug=False)
        return [
            [self._candidate(ids.tolist(), float(score)) for ids, score in zip(paths, scores, strict=True)]
            for paths, scores in zip(found["predictions"], found["scores"], strict=True)
        ]

    def _candidate(self, ids: list[int], score: float) -> Candidate:
        tokens = [self._target_tokens[index] for index in ids]
        finished = tokens[-1] == DefaultTokens.EOS
        # The host counts BOS in the length, and leaves the temperature in a sample's score.
        score *= self._decoding.temperature if self._decoding.sample else 1
        log_prob = score * (len(ids) + 1) ** self._decoding.length_penalty
        return Candidate(
            tokens=tokens[:-1] if finished else tokens, log_prob=log_prob, score=score, finished=finished
        )


@contextmanager
def _borrowed(model: Any) -> Iterator[None]:
    """Put the model in eval mode, and hand it back with its modes, caches and decoder state as they were."""
    modes = {module: module.training for module in model.modules()}
    caches = {module: module.layer_cache for module in modes if hasattr(module, "layer_cache")}
    state = dict(model.decoder.state)
    model.eval()
    try:
        yield
    finally:
        for module, training in modes.items():
            module.training = training
        for module, cache in caches.items():
            module.layer_cache = cache
        model.decoder.state = state


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """The host samples from the device's global generator: seed it, then give it back as it was."""
    on_gpu = device.type == "cuda"
    generator = torch.cuda.default_generators[device.index] if on_gpu else torch.default_generator
    state = generator.get_state()
    generator.manual_seed(seed)
    try:
        yield
    finally:
        generator.set_state(state)
