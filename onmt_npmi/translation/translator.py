"""Raw lines in, translations out: one for each line, in order, whatever the batch size."""

import argparse
import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onmt_npmi.host.tokenizer import Tokenizer
from onmt_npmi.models.model import Model, load_model
from onmt_npmi.translation.consensus import by_consensus
from onmt_npmi.translation.decoding import Candidate, Decoding, Engine, Hypothesis
from onmt_npmi.translation.long_lines import join_parts, split_line

if TYPE_CHECKING:
    import torch

__all__ = ["Decoding", "Hypothesis", "Translator"]

_BATCHES_IN_WINDOW = 32
_TOKENS_PER_SENTENCE = 64  # a batch of longer sentences holds fewer, which bounds its memory

Progress = Callable[[int], object]  # told how many more lines are done


class Translator:
    """Threads may share one, and so may unfinished calls: each gets the text that it would get alone."""

    def __init__(self, engine: Engine, tokenizer: Tokenizer, decoding: Decoding) -> None:
        self._engine = engine
        self.tokenizer = tokenizer
        self.decoding = decoding
        self.split_lines = 0  # so far: lines that were translated in parts

    @classmethod
    def from_model(
        cls,
        model: "torch.nn.Module",
        vocabs: dict[str, Any],
        model_opt: argparse.Namespace,
        tokenizer: Tokenizer,
        decoding: Decoding | None = None,
    ) -> "Translator":
        """Translate with a live model, on its own device. Training can go on as if nothing had happened."""
        from onmt_npmi.translation.torch_engine import TorchEngine  # neither engine needs the other's library

        decoding = decoding or Decoding()
        return cls(TorchEngine(model, vocabs, model_opt, decoding.for_engine()), tokenizer, decoding)

    @classmethod
    def load(
        cls, path: Path | str | Model, decoding: Decoding | None = None, device: str = "auto"
    ) -> "Translator":
        """For a checkpoint, a folder that `onmt-npmi export` wrote, or a model that is already loaded."""
        model, decoding = load_model(path, device), decoding or Decoding()
        tokenizer = model.tokenizer
        if model.is_ctranslate2:
            from onmt_npmi.translation.ctranslate2_engine import CTranslate2Engine

            return cls(CTranslate2Engine(model, device, decoding.for_engine()), tokenizer, decoding)
        network = model.network()
        return cls.from_model(network.model, network.vocabs, network.opt, tokenizer, decoding)

    def translate(self, lines: Iterable[str], progress: Progress | None = None) -> Iterator[str]:
        """The best translation of each line. A blank line stays blank."""
        return (hypotheses[0].text for hypotheses in self.translate_n_best(lines, progress))

    def translate_n_best(
        self, lines: Iterable[str], progress: Progress | None = None
    ) -> Iterator[list[Hypothesis]]:
        """`n_best` hypotheses for each line, best first. Those of a blank line are empty, and score 0."""
        if isinstance(lines, str):
            raise TypeError("pass a list of lines, not one string")
        samples = self.decoding.for_engine().sample
        engine = copy.copy(self._engine) if samples else self._engine  # with its own random state
        engine.restart()
        batch_size = self.decoding.batch_size
        window_size = batch_size * _BATCHES_IN_WINDOW if batch_size > 1 else 1  # then sorting gains nothing
        stream = iter(lines)
        while window := list(islice(stream, window_size)):
            yield from self._translate_window(engine, window, progress or (lambda count: None))

    def _translate_window(
        self, engine: Engine, lines: list[str], progress: Progress
    ) -> Iterator[list[Hypothesis]]:
        parts = [(row, tokens) for row, line in enumerate(lines) for tokens in self._encode_in_parts(line)]
        waiting = Counter(row for row, _ in parts)
        progress(len(lines) - len(waiting))
        found: dict[int, list[Candidate]] = {}
        for batch in self._batches([len(tokens) for _, tokens in parts]):
            rows, sources = zip(*(parts[index] for index in batch), strict=True)
            limit = self.decoding.length_limit(len(sources[0]))
            results = engine.search(list(sources), self.tokenizer.target_prefix, limit)
            if self.decoding.consensus:
                results = [by_consensus(each, self.tokenizer.decode) for each in results]
            found.update(zip(batch, results, strict=True))
            waiting.subtract(rows)
            progress(sum(waiting[row] == 0 for row in set(rows)))

        by_line: list[list[list[Candidate]]] = [[] for _ in lines]  # line, part, rank
        for index, (row, _) in enumerate(parts):
            by_line[row].append(found[index])
        for results in by_line:
            hypotheses = [
                self._join([part[rank] for part in results]) for rank in range(self.decoding.n_best)
            ]
            if len(results) > 1:
                self.split_lines += 1
            yield hypotheses

    def _encode_in_parts(self, line: str) -> list[list[str]]:
        """No part for a blank line, one for most, and several for a line past `max_source_tokens`."""
        line = line.strip()
        tokens = self.tokenizer.encode_source(line)
        if len(tokens) <= self.decoding.max_source_tokens or len(line) == 1:
            return [tokens] if tokens else []
        return [tokens for part in split_line(line) for tokens in self._encode_in_parts(part)]

    def _batches(self, lengths: list[int]) -> Iterator[list[int]]:
        """Indices of sources that share a length limit, longest first: a lack of memory shows early."""
        kind = self.decoding.length_limit if self._engine.masks_padding else int
        order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
        for _, group in groupby(order, key=lambda index: kind(lengths[index])):
            for longest in group:
                width = max(lengths[longest], _TOKENS_PER_SENTENCE)
                size = max(1, self.decoding.for_engine().batch_size * _TOKENS_PER_SENTENCE // width)
                yield [longest, *islice(group, size - 1)]  # noqa: B031

    def _join(self, parts: list[Candidate]) -> Hypothesis:
        prefix = self.tokenizer.target_prefix  # one that the vocabulary lacks comes back as <unk>
        texts = (self.tokenizer.decode(prefix + part.tokens[len(prefix) :]) for part in parts)
        return Hypothesis(
            text=join_parts(texts).replace("\0", ""),  # from a byte piece; readers refuse it
            tokens=[token for part in parts for token in part.tokens],
            log_prob=sum((part.log_prob for part in parts), 0.0),
            score=sum(part.score for part in parts) / max(len(parts), 1),
            finished=all(part.finished for part in parts),
        )
