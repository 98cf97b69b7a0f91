"""What the data needs of a vocabulary."""

from typing import Any, Protocol

PAD, UNKNOWN, EOS = "<blank>", "<unk>", "</s>"

Vocabularies = dict[str, Any]  # a `Vocabulary` as "src" and as "tgt"; "data_task", "decoder_start_token"


class Vocabulary(Protocol):
    ids_to_tokens: list[str]

    def __call__(self, tokens: list[str]) -> list[int]:
        """Their ids. A token that it lacks gets that of UNKNOWN."""


def __getattr__(name: str) -> object:
    """These names are in `onmt_npmi.host.vocabularies` now."""
    if name not in ("build_vocabularies", "target_counts"):
        raise AttributeError(name)
    from importlib import import_module

    return getattr(import_module("onmt_npmi.host.vocabularies"), name)
