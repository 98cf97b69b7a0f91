"""Faster forms of three of the host's layers. They keep its parameters, so checkpoints stay the host's."""

import numpy as np
import torch
from onmt.encoders.transformer import TransformerEncoder
from onmt.modules.multi_headed_attn import MultiHeadedAttention, shape, unshape
from onmt.utils.misc import sequence_mask
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


class UnsynchronisedEncoder(TransformerEncoder):
    """The host's encoder reads the longest length back from the GPU. The batch's width says the same."""

    def forward(self, src: Tensor, src_len: Tensor) -> tuple[Tensor, None, Tensor]:
        hidden = self.embeddings(src)  # [B, S, d]
        padding = sequence_mask(src_len, src.size(1))[:, None, None, :]  # [B, 1, 1, S]
        for layer in self.transformer:
            hidden = layer(hidden, padding)
        return self.layer_norm(hidden), None, src_len


class FusedAttention(MultiHeadedAttention):
    """Whole sentences go through torch's fused attention; step-wise decoding stays the host's.

    The host has such a branch for GPUs, but it passes a mask together with `is_causal`, which torch's
    math kernel refuses, and it keeps dropout on in evaluation.
    """

    def forward(
        self,
        key: Tensor,
        value: Tensor,
        query: Tensor,
        mask: Tensor | None = None,
        sliding_window: int = 0,
        step: int | None = 0,
        return_attn: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        if self.layer_cache[0] or return_attn or sliding_window:
            return super().forward(key, value, query, mask, sliding_window, step, return_attn)
        # Padding comes last, so a causal layer needs no mask: no real token can see it.
        causal = self.is_decoder and self.attn_type == "self"
        context = scaled_dot_product_attention(
            shape(self.maybe_ckpt(self.linear_query, query), self.dim_per_head),  # [B, heads, L, d / heads]
            shape(self.maybe_ckpt(self.linear_keys, key), self.dim_per_head),
            shape(self.maybe_ckpt(self.linear_values, value), self.dim_per_head),
            attn_mask=None if causal or mask is None else ~mask[:, :, :1],
            dropout_p=self.dropout_p if self.training else 0.0,
            is_causal=causal,
        )
        return self.maybe_ckpt(self.final_linear, unshape(context)), None


class CheapDropout(nn.Dropout):
    """On the CPU torch draws a double for each element. Sixteen random bits are enough."""

    def forward(self, input: Tensor) -> Tensor:
        dropped = round(self.p * 2**16)
        if not self.training or not 0 < dropped < 2**16:
            return super().forward(input)
        source = np.random.SFC64(int(torch.randint(2**62, ())))
        bits = source.random_raw(-(-input.numel() // 4)).view(np.uint16)[: input.numel()]
        scales = np.multiply(bits >= dropped, np.float32(2**16 / (2**16 - dropped)), dtype=np.float32)
        return input * torch.from_numpy(scales).view(input.shape).to(input.dtype)


def speed_up(model: nn.Module, device: torch.device, *, compiled: bool = False) -> None:
    """Swap the layers of a host model in place."""
    if device.type == "cuda" and hasattr(torch.backends.cuda, "enable_cudnn_sdp"):
        torch.backends.cuda.enable_cudnn_sdp(False)  # cuDNN plans anew for every batch shape
    for module in model.modules():
        if hasattr(module, "rope"):  # rotary positions are no buffer, and would be copied in every step
            module.rope = module.rope.to(device)
        if type(module) is TransformerEncoder:
            module.__class__ = UnsynchronisedEncoder
        elif type(module) is MultiHeadedAttention and not (module.max_relative_positions or module.num_kv):
            module.__class__ = FusedAttention
        elif type(module) is nn.Dropout and device.type == "cpu" and not compiled:
            module.__class__ = CheapDropout
