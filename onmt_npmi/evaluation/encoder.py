"""What a pretrained multilingual encoder says of a pair: of its two sentences, and of each of their tokens."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from onmt_npmi.errors import UserError

_BATCH_TOKENS = {"cpu": 1024, "cuda": 32_768}


class _Vectors(NamedTuple):
    sentence: Tensor  # [D]
    tokens: Tensor  # [T, D] of the last layer, without the marks at either end; float16, to save memory


class Match(NamedTuple):
    """Cosines. A blank text has no tokens, and nothing is like it."""

    sentence: float
    source: np.ndarray  # [S] of each token, with its best match on the other side
    target: np.ndarray  # [T]


class Encoder:
    def __init__(self, model: Any) -> None:
        """`model` is a `SentenceTransformer`."""
        self._model = model
        self._kept: dict[str, _Vectors] = {}

    @classmethod
    def load(cls, name: str, device: torch.device | str | None) -> "Encoder":
        """Without a `device`, on a GPU if there is one."""
        if str(device).startswith("cuda") and not torch.cuda.is_available():
            raise UserError(f"the device {device} is not available")
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError:
            raise UserError('--encoder needs the extra `encoder`: pip install ".[encoder]"') from None
        try:
            return cls(SentenceTransformer(name, device=device and str(device)))
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"--encoder {name}: no such folder, or model on the hub ({cause})") from None

    def compare(self, pairs: Sequence[tuple[str, str]], *, keep: bool = False) -> np.ndarray:
        """[B, 2] cosines: of the sentences, and of the token that is least like any on the other side."""
        found = [
            (sentence, np.concatenate(tokens).min(initial=1))
            for sentence, *tokens in self.match(pairs, keep=keep)
        ]
        return np.array(found, dtype=float).reshape(-1, 2)

    def match(self, pairs: Sequence[tuple[str, str]], *, keep: bool = False) -> list[Match]:
        """With `keep`, these texts need never be encoded again."""
        new = dict(self._encode(sorted({text for pair in pairs for text in pair} - self._kept.keys())))
        vectors = self._kept | new
        if keep:
            self._kept = vectors
        found = []
        for x, y in pairs:
            source, target = vectors[x], vectors[y]
            if x.strip() and y.strip():
                cosines = (source.tokens.float() @ target.tokens.float().T).numpy()  # [S, T]
                found.append(Match(float(source.sentence @ target.sentence), cosines.max(1), cosines.max(0)))
            else:
                found.append(
                    Match(0.0, *(np.zeros(len(vectors[z].tokens) * bool(z.strip())) for z in (x, y)))
                )
        return found

    def _encode(self, texts: list[str]) -> Iterator[tuple[str, _Vectors]]:
        for batch in self._batches(texts):
            outputs = self._model.encode(
                batch, batch_size=len(batch), output_value=None, show_progress_bar=False
            )
            for text, output in zip(batch, outputs, strict=True):
                tokens = output["token_embeddings"][output["attention_mask"].bool()].float()
                tokens = normalize(tokens[1:-1] if len(tokens) > 2 else tokens, dim=1).half().cpu()
                yield text, _Vectors(normalize(output["sentence_embedding"].float(), dim=0).cpu(), tokens)

    def _batches(self, texts: list[str]) -> Iterator[list[str]]:
        """Sorted by tokens, which wastes less on padding than the library's sorting by characters."""
        if not texts:
            return
        lengths = map(len, self._model.tokenizer(texts, truncation=True)["input_ids"])
        budget, batch = _BATCH_TOKENS.get(self._model.device.type, _BATCH_TOKENS["cpu"]), list[str]()
        for length, text in sorted(zip(lengths, texts, strict=True)):
            if batch and length * (len(batch) + 1) > budget:
                yield batch
                batch = []
            batch.append(text)
        yield batch
