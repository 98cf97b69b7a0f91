"""`npmi_weights` from logits. Its floor is one read of the logits of every real token."""

from dataclasses import replace

import pytest
import torch

from benchmarks import measure
from benchmarks.workloads import IWSLT, ON_GPU, PAD, SMALL, WMT, weights_inputs
from npmi_kernels import npmi_weights, reference

if ON_GPU:
    NAMES = "reference", "torch", "torch.compile", "triton", "triton, CUDA graph"
    ROWS = [(shape, name) for shape in (IWSLT, WMT) for name in NAMES]
    OTHERS = *IWSLT.tenfold(), replace(IWSLT, vocabulary=10_007)
    ROWS += [(shape, name) for shape in OTHERS for name in ("reference", "triton")]
else:
    ROWS = [(SMALL, "reference"), *((shape, "torch") for shape in (SMALL, *SMALL.tenfold()))]


def plain_weights(tm, tlm, slm, target, source):
    pairs = (tm, target), (tlm, target), (slm, source)
    logprobs = [reference.gold_logprobs(logits, ids, PAD) for logits, ids in pairs]
    return reference.weights_from_logprobs(
        *logprobs, target != PAD, source != PAD, 0.6, 10, ("token", "sentence")
    )


@pytest.mark.parametrize(("shape", "name"), ROWS, ids=str)
def test_weights(record, sized, name):
    arguments = tm, _, _, target, source = weights_inputs(sized)
    compiled = torch.compile(plain_weights, dynamic=False) if name == "torch.compile" else None

    def step():
        return compiled(*arguments) if compiled else npmi_weights(*arguments, backend=name.split(",")[0])

    work = measure.as_graph(step) if "graph" in name else step
    torch.testing.assert_close(work().weights, plain_weights(*arguments).weights, atol=2e-3, rtol=2e-3)
    real_rows = int(2 * (target != PAD).sum() + (source != PAD).sum())
    record(
        work,
        operation="weights",
        shape=str(sized),
        contender=name,
        floor_seconds=lambda: real_rows * tm[0, 0].nbytes / measure.copy_bandwidth(),
    )
