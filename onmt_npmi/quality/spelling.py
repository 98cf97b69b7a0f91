"""What the spelling of each token says, as tables over both vocabularies: the source's, then the target's."""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

_WORD_START, _JOINER = "▁", "￭"
_SPECIAL = re.compile(r"<[^<>]+>|｟.+｠")  # <unk>, </s>, a byte, a placeholder


class Role(IntEnum):
    CONTINUES = 0  # small letters inside a word
    WORD = 1  # begins a word in small letters, or is of a script without capitals
    NAME = 2  # has a capital, or no letter at all


class Spelling(NamedTuple):
    form: Tensor  # [Vs + Vt] equal for tokens that differ in case alone, on either side
    length: Tensor  # [Vs + Vt] in characters, with the space before
    role: Tensor  # [Vs + Vt]


def spell(source_tokens: Sequence[str], target_tokens: Sequence[str]) -> Spelling:
    forms: dict[str, int] = {}
    rows = []
    for tokens in (source_tokens, target_tokens):
        marks_starts = any(token.startswith(_WORD_START) for token in tokens)
        for token in tokens:
            text = "." if _SPECIAL.fullmatch(token) else token.strip(_WORD_START + _JOINER).removesuffix("@@")
            starts = token.startswith(_WORD_START) if marks_starts else not token.startswith(_JOINER)
            form = forms.setdefault(token.casefold(), len(forms))
            rows.append((form, max(len(text) + starts, 1), _role(text, starts)))
    form_ids, lengths, roles = torch.tensor(rows, dtype=torch.long).reshape(-1, 3).T.contiguous()
    return Spelling(form_ids, lengths.float(), roles)


def _role(text: str, starts: bool) -> Role:
    if text != text.lower() or (text and not any(map(str.isalpha, text))):
        return Role.NAME
    return Role.CONTINUES if text.islower() and not starts else Role.WORD
