"""From the deviations of a pair's checks to one quality and one reason. `robust`, `score` and `clean` share it.

A deviation is 0 for a pair that a check has nothing against, and LIMIT where that check alone rejects it.
Their Euclidean norm counts, so one plain fault is enough, and so are two slight ones.
"""

from typing import NamedTuple

from torch import Tensor

LIMIT = 3.0  # the norm at which the quality is a half
STEEPNESS = 4.0  # one deviation either side of the limit gives 0.98 and 0.02
CUT = 0.5  # the quality under which a pair is likely noise
# A repeat, or a pair with a broken character, keeps this share of its quality: it falls under the cut, and
# still ranks above the pairs that are no translations.
DEMOTED = 0.49


class Judgement(NamedTuple):
    quality: Tensor  # [B] from 0 to 1
    reason: Tensor  # [B] 0 where the quality is CUT or more, or else the number of a check, from 1


def log_odds(deviations: Tensor) -> Tensor:
    """[B, checks] -> [B], that the pair is good."""
    return STEEPNESS * (LIMIT - deviations.norm(dim=1))


def verdict(deviations: Tensor) -> Judgement:
    """A fault often trips later checks too, so the first that fails by itself is the reason, or else the largest."""
    quality = log_odds(deviations).sigmoid()
    return Judgement(quality, (deviations.clamp(max=LIMIT).argmax(1) + 1) * (quality < CUT))


def norm_of(quality: Tensor) -> Tensor:
    """The way back, so that one verdict can be a check in another."""
    return (LIMIT - quality.double().logit(eps=1e-12) / STEEPNESS).clamp(min=0)
