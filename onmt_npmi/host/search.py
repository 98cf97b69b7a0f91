"""The host's own search, on a torch model that other threads use, or that is in the middle of training."""

import argparse
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import torch
from onmt.constants import DefaultTokens
from onmt.translate import GNMTGlobalScorer
from onmt.translate import Translator as HostTranslator
from torch.nn.utils.rnn import pad_sequence
from torch.overrides import TorchFunctionMode

from onmt_npmi.errors import UserError

_LOCKS: WeakKeyDictionary[torch.nn.Module, threading.Lock] = WeakKeyDictionary()

Found = tuple[list[str], float, float]  # the tokens, with any EOS; their log-probability; their score


class Search:
    def __init__(
        self,
        model: torch.nn.Module,
        vocabs: dict[str, Any],
        opt: argparse.Namespace,
        *,
        beam_size: int,
        n_best: int,
        length_penalty: float,
        top_k: int = 0,
        temperature: float = 1.0,
    ) -> None:
        """With `top_k` above 0 it draws `beam_size` samples, in place of a beam search."""
        if opt.model_task != "seq2seq":
            raise UserError("this is a language model, which cannot translate")
        if opt.copy_attn or "src_feats" in vocabs:
            raise UserError("a model with copy attention or source features needs onmt_translate")
        self._model, self._vocabs = model, vocabs
        self._length_penalty, self._temperature, self._samples = length_penalty, temperature, top_k > 0
        self._target_tokens: list[str] = vocabs["tgt"].ids_to_tokens
        self._host = _Translator(
            model,
            vocabs,
            n_best=n_best,
            beam_size=beam_size,
            random_sampling_topk=top_k if top_k < len(self._target_tokens) else -1,
            random_sampling_temp=temperature,
            max_length_ratio=0,  # it would measure the batch's longest source
            global_scorer=GNMTGlobalScorer(length_penalty, 0.0, "avg" if length_penalty else None, None),
            dump_beam="",
        )

    def __call__(
        self, sources: list[list[str]], prefix: list[str], limit: int, seed: int
    ) -> list[list[Found]]:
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
        with borrowed(self._model):
            self._host.draws = _OwnGenerator(seed, device) if self._samples else None
            self._host.tgt_file_prefix, self._host.max_length = bool(prefix), limit
            found = self._host.translate_batch(batch, attn_debug=False)
        return [
            [self._describe(ids.tolist(), float(score)) for ids, score in zip(paths, scores, strict=True)]
            for paths, scores in zip(found["predictions"], found["scores"], strict=True)
        ]

    def _describe(self, ids: list[int], score: float) -> Found:
        # The host counts BOS in the length, and leaves the temperature in a sample's score.
        score *= self._temperature
        log_prob = score * (len(ids) + 1) ** self._length_penalty
        return [self._target_tokens[index] for index in ids], log_prob, score


@contextmanager
def borrowed(model: Any) -> Iterator[None]:
    """Have the model alone and in eval mode, and hand it back as it was.

    The host keeps a batch's state in the layers themselves, so threads must take turns.
    """
    with _LOCKS.setdefault(model, threading.Lock()):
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


class _Translator(HostTranslator):
    draws: "_OwnGenerator | None" = None

    def _translate_batch_with_strategy(self, batch: Any, strategy: Any) -> Any:
        if draws := self.draws:  # around the draw alone, since it slows every operation
            advance = strategy.advance

            def advance_with_own_draws(*arguments: Any) -> None:
                with draws:
                    advance(*arguments)

            strategy.advance = advance_with_own_draws
        try:
            return super()._translate_batch_with_strategy(batch, strategy)
        finally:
            vars(strategy).pop("advance", None)  # a cycle would keep the search's tensors alive


class _OwnGenerator(TorchFunctionMode):
    """The host would sample from the global generator, which training and other threads draw from too."""

    def __init__(self, seed: int, device: torch.device) -> None:
        super().__init__()
        self._generator = torch.Generator(device).manual_seed(seed)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        own = {"generator": self._generator} if func is torch.multinomial else {}
        return func(*args, **(kwargs or {}) | own)
