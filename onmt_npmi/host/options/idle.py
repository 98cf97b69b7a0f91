"""Moved."""

from onmt_npmi.settings.idle import warn_of_idle_keys  # noqa: F401
