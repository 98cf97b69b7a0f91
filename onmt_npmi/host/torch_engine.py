"""Moved to `translation.torch_engine`."""

from onmt_npmi.translation.torch_engine import TorchEngine

__all__ = ["TorchEngine"]
