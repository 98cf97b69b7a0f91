"""The `triton` back end.

No kernel is tuned at run time or specialised on a batch's shape, none makes the host wait, and none uses
atomics: they compile once for a model, fit in a CUDA graph, and give the same bits on every run.
"""

import torch

from npmi_kernels.layer import Head
from npmi_kernels.triton_ops import exponentials, exponentials_backward, logits
from npmi_kernels.triton_ops.rows import gold_logprobs
from npmi_kernels.triton_ops.weights import weights_from_logprobs

__all__ = ["gold_logprobs", "head_for", "weights_from_logprobs"]


def head_for(dtype: torch.dtype) -> Head:
    if dtype == torch.bfloat16:  # float16 lacks the range for exponentials; float32 gains nothing by them
        return Head(exponentials.forward, exponentials_backward.backward)
    return Head(logits.forward, logits.backward)
