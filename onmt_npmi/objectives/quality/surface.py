"""What the tokens of a pair show without any model: overlap, length and language."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from onmt_npmi.objectives.base import ScoredBatch
from onmt_npmi.objectives.quality.spelling import Role, spell

# How much a token on both sides of a pair counts as untranslated, if it is ...
NAME_WEIGHT = 0.1  # part of a name or a number
COMMON_WEIGHT = 0.15  # as frequent in one language as in the other
OVERLAP_PRIOR = 6.0  # characters of translated text granted to each pair, so that a name alone is no copy
HALF_RELIABLE = 15.0  # characters at which a measure counts half


class Measures(NamedTuple):
    values: Tensor  # [B, 4] overlap, log rarity of the source and of the target, log length ratio
    reliability: Tensor  # [B, 4] from 0 to 1: short texts stray further by chance
    forms: Tensor  # [B, 2, L] source, then target
    mask: Tensor  # [B, 2, L]


class Surface(torch.nn.Module):
    counts: Tensor  # [2, forms] how often each side has lately used each form
    form: Tensor
    length: Tensor
    role: Tensor

    def __init__(self, source_tokens: Sequence[str], target_tokens: Sequence[str]) -> None:
        super().__init__()
        spelling = spell(source_tokens, target_tokens)
        for name, table in spelling._asdict().items():
            self.register_buffer(name, table, persistent=False)
        self.register_buffer("counts", torch.zeros(2, len(spelling.form.unique())))
        self.first_target = len(source_tokens)

    def measure(self, batch: ScoredBatch) -> Measures:
        ids = _stack(batch.source, batch.target + self.first_target)  # [B, 2, L]
        mask = _stack(batch.source_mask, batch.target_mask)
        forms, characters = self.form[ids], self.length[ids] * mask
        smoothed = self.counts + 0.5
        in_source, in_target = (smoothed / smoothed.sum(1, keepdim=True))[:, forms]  # [B, 2, L] each
        own = torch.stack([in_source[:, 0], in_target[:, 1]], 1)  # [B, 2, L] frequency on the token's side
        belonging = own / (in_source + in_target)
        surprisal = -(own * belonging).log()  # a word of the other side's language pays twice

        one_sided = (2 * belonging - 1).abs().clamp(min=COMMON_WEIGHT)
        untranslated = one_sided * torch.where(self._in_names(ids), NAME_WEIGHT, 1.0)
        shared = _on_both_sides(forms, mask)
        weights = untranslated.where(shared, 1.0) * mask
        weighed = weights * characters
        sums = torch.stack([characters, weighed, weighed * shared, weights * surprisal]).sum(3) + 1e-3
        length, evidence, copied, information = sums  # [B, 2] each

        overlap = copied[:, :1] / (evidence[:, :1] + OVERLAP_PRIOR)
        # Another language breaks into pieces that are both short and rare: many nats for each character.
        values = torch.cat([overlap, (information / evidence).log(), length.log().diff()], 1)
        amount = torch.cat([evidence, length.mean(1, keepdim=True)], 1)  # [B, 3]
        reliability = pad(amount / (amount + HALF_RELIABLE), (1, 0), value=1.0)
        return Measures(values, reliability, forms, mask)

    def count(self, measures: Measures, counted: Tensor, retained: Tensor) -> None:
        """Keep the share `retained` of the past, and add the tokens of the pairs that are `counted` [B]."""
        ones = (measures.mask & counted[:, None, None]).float()
        by_side = (tensor.transpose(0, 1).flatten(1) for tensor in (measures.forms, ones))
        self.counts.mul_(retained).scatter_add_(1, *by_side)

    def _in_names(self, ids: Tensor) -> Tensor:
        """A piece that continues a word takes the role of the last piece that does not."""
        role = self.role[ids]
        place = torch.arange(0, len(Role) * ids.shape[2], len(Role), device=ids.device)
        return ((place + role) * (role != Role.CONTINUES)).cummax(2).values % len(Role) == Role.NAME


def _stack(source: Tensor, target: Tensor) -> Tensor:
    width = max(source.shape[1], target.shape[1])
    padded = [
        side if side.shape[1] == width else pad(side, (0, width - side.shape[1])) for side in (source, target)
    ]
    return torch.stack(padded, 1)


def _on_both_sides(forms: Tensor, mask: Tensor) -> Tensor:
    """[B, 2, L], True where the other side has the same form. Padding meets only padding."""
    real = forms.where(mask, -1)
    equal = real[:, 0, :, None] == real[:, 1, None, :]  # [B, L, L]
    return torch.stack([equal.any(2), equal.any(1)], 1)
