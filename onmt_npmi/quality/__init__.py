"""How likely a pair is to be a true translation, and what is wrong with it if not."""

from onmt_npmi.quality.judge import REASONS, Judgement, Quality

__all__ = ["REASONS", "Judgement", "Quality"]
