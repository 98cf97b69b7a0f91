"""What the data needs of a vocabulary."""

from typing import Any, Protocol

PAD, UNKNOWN, EOS = "<blank>", "<unk>", "</s>"

Vocabularies = dict[str, Any]  # a `Vocabulary` as "src" and as "tgt"; "data_task", "decoder_start_token"


class Vocabulary(Protocol):
    ids_to_tokens: list[str]

    def __call__(self, tokens: list[str]) -> list[int]:
        """Their ids. A token that it lacks gets that of UNKNOWN."""
