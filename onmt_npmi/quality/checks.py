"""The checks of `clean`. Each is a weighted sum of standardised signals, and gives a deviation for the verdict."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from onmt_npmi.quality.text.scales import Signals
from onmt_npmi.quality.verdict import LIMIT

# By check and signal. "bias" is the deviation of a pair whose signals are all 0. They are numbers, or tensors to fit.
Weights = Mapping[str, Mapping[str, Any]]

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
_CERTAIN = LIMIT + 1  # the deviation of a fault that needs no weighing
# These, in standardised signals, name a reason and reject nothing. CLD2 errs too often for more.
_CONTAINED, _UNRELATED, _LONGER = 1.5, 2.5, 2.0  # whether the shorter side is a part of the longer
_NEAR_COPY = 3.5  # over half of the small letters, between languages that share few words
# CLD2 names another language for twenty letters or more, and they are unusual ones, or the other side's.
_FOREIGN, _ODD, _CROSSED = 1.1, 1.5, 2.0

# A reason -> its weights, and the prefix of its signals. Both sides are judged by the same weights.
CHECKS = {
    "no_words": ("", ""),
    "copy": ("", ""),
    "source_language": ("language", "source_"),
    "target_language": ("language", "target_"),
    "misaligned": ("misaligned", ""),
    "addition": ("length", "target_"),
    "omission": ("length", "source_"),
    "numbers_differ": ("numbers", ""),
    "names_differ": ("names", ""),
    "keyword_list": ("list", ""),
    "fragment": ("fragment", ""),
}
REASONS = ("ok", *CHECKS)


def load_weights(*, encoder: bool) -> Weights:
    return json.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))["encoder" if encoder else "plain"]


def deviations(signals: Signals, weights: Weights) -> Tensor:
    """[B, checks]. A signal that has a reason's name is true where that fault is certain."""
    values = {name: torch.as_tensor(signal, dtype=torch.float64) for name, signal in signals.items()}
    values |= {"target_excess": values["length"], "source_excess": -values["length"]}
    nothing = torch.zeros_like(values["length"])
    columns = []
    for reason, (check, prefix) in CHECKS.items():
        terms = (
            w if name == "bias" else w * values[prefix + name] for name, w in weights.get(check, {}).items()
        )
        columns.append(torch.maximum(sum(terms, nothing), _CERTAIN * values.get(reason, nothing)))
    return torch.stack(columns, 1)


def name_reasons(indices: np.ndarray, signals: Signals) -> np.ndarray:
    """[B] the verdict's reasons, in words. Many faults also look like misalignment, so their own signs win."""
    reasons = np.array(REASONS, object)[indices]
    unmatched = np.isin(reasons, ["misaligned", "addition", "omission"])
    reasons[unmatched & (signals["missing_on_both"] > _UNRELATED)] = "misaligned"
    for reason, excess in (("addition", signals["length"]), ("omission", -signals["length"])):
        reasons[unmatched & (signals["missing_on_both"] < _CONTAINED) & (excess > _LONGER)] = reason
    open_to_it = indices > REASONS.index("copy")
    for side in ("target", "source"):
        unlike = (signals[f"{side}_odd"] > _ODD) | (signals[f"{side}_crossed"] > _CROSSED)
        reasons[open_to_it & unlike & (signals[f"{side}_foreign"] > _FOREIGN)] = f"{side}_language"
    reasons[open_to_it & (signals["copied"] > _NEAR_COPY)] = "copy"
    return reasons
