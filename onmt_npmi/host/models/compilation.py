"""`torch_compile`: fuse the small operations inside each Transformer layer."""

from collections.abc import Callable
from typing import Any

import torch
from onmt.decoders.transformer import TransformerDecoderLayerBase
from onmt.encoders.transformer import TransformerEncoderLayer
from torch import nn


def compile_layers(model: nn.Module) -> None:
    """Layers of one kind share one compilation, for all batch shapes. Validation runs uncompiled."""
    for layer in model.modules():
        if isinstance(layer, TransformerEncoderLayer | TransformerDecoderLayerBase):
            name = "forward" if isinstance(layer, TransformerEncoderLayer) else "_forward"
            setattr(layer, name, _compiled_in_training(layer, getattr(layer, name)))


def _compiled_in_training(layer: nn.Module, forward: Callable[..., Any]) -> Callable[..., Any]:
    compiled = torch.compile(forward, dynamic=True)
    return lambda *args, **kwargs: (compiled if layer.training else forward)(*args, **kwargs)
