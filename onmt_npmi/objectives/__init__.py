"""Training objectives: log-probabilities in, token weights (and any added term) out."""

from onmt_npmi.objectives.base import Objective, Option, ScoredBatch, Settings, Weighting

__all__ = ["Objective", "Option", "ScoredBatch", "Settings", "Weighting"]
