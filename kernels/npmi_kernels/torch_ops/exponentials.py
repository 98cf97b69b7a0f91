"""The float32 head. Forward leaves exp(logit - peak) in the buffer, and backward only multiplies by it.

With E those exponentials, s their row sums and e the smoothing, the loss of a row has the logit gradient
    G = E / s - (1 - e) * onehot - e / V.
Forward subtracts (1 - e) * s from each gold entry of E. The division by s and the upstream weights w are
applied to the thin [N, d] matrices, and the constant e / V is a correction of rank one:
    d_hidden = (w / s) * (E @ weight)      - e * w * mean(weight)
    d_weight = E.T @ ((w / s) * hidden)    - e / V * sum(w * hidden)
"""

import torch
from torch import Tensor

from npmi_kernels.layer import Gradients, OutputLayer, Saved
from npmi_kernels.results import TokenScores
from npmi_kernels.torch_ops.buffers import new_buffer
from npmi_kernels.torch_ops.rows import chunks, exponentiate_, token_scores


def forward(layer: OutputLayer, hidden: Tensor, target: Tensor, keep: bool) -> tuple[TokenScores, Saved]:
    weight, vocabulary = layer.weight, len(layer.weight)
    real = target != layer.pad_id
    gold = target.where(real, 0)
    bias = weight.new_zeros(vocabulary) if layer.bias is None else layer.bias.float()
    exponentials = torch.mm(hidden, weight.T, out=new_buffer(hidden, len(hidden), vocabulary))
    statistics = hidden.new_empty(3, len(hidden))
    for rows in chunks(hidden, vocabulary):
        statistics[:, rows] = exponentiate_(exponentials[rows].add_(bias), gold[rows])
    total = statistics[2]
    exponentials.scatter_add_(1, gold[:, None], (layer.smoothing - 1) * total[:, None])
    mean_weight = weight.mean(0)
    scores = token_scores(layer, real, statistics, mean_logit=hidden @ mean_weight + bias.mean())
    return scores, (exponentials, total, mean_weight)


def backward(layer: OutputLayer, hidden: Tensor, target: Tensor, saved: Saved, upstream: Tensor) -> Gradients:
    exponentials, total, mean_weight = saved
    upstream = upstream.where(target != layer.pad_id, 0)
    scale = upstream / total
    uniform = layer.smoothing / len(layer.weight)
    d_hidden = (exponentials @ layer.weight).mul_(scale[:, None])
    d_hidden.addr_(upstream, mean_weight, alpha=-layer.smoothing)
    d_weight = torch.addmm(-uniform * (upstream @ hidden), exponentials.T, scale[:, None] * hidden)
    d_bias = None if layer.bias is None else scale @ exponentials - uniform * upstream.sum()
    return Gradients(d_hidden, d_weight, d_bias)
