"""NPMI token weights and a fused output layer with cross-entropy, for any PyTorch trainer."""

from npmi_kernels.backends import BackendUnavailable, resolve_backend
from npmi_kernels.head import linear_cross_entropy
from npmi_kernels.results import NpmiWeights, TokenScores
from npmi_kernels.weights import npmi_weights, npmi_weights_from_logprobs

__all__ = [
    "BackendUnavailable",
    "NpmiWeights",
    "TokenScores",
    "linear_cross_entropy",
    "npmi_weights",
    "npmi_weights_from_logprobs",
    "resolve_backend",
]
