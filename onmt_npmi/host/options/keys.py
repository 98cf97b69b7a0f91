"""Moved."""

from onmt_npmi.host.options.checks import CORPUS_KEYS  # noqa: F401
from onmt_npmi.settings.flags import KEYS, LM_SHAPE_KEYS, WEIGHT_KEYS, objective_keys  # noqa: F401
