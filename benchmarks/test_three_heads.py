"""Peak memory of the three models' heads, their NPMI weights and their backward passes, at V 32k."""

import pytest
import torch

from benchmarks.workloads import LONGEST, ON_GPU, SMOOTHING, WMT, Shape, head_inputs
from npmi_kernels import linear_cross_entropy, npmi_weights_from_logprobs

SHAPES = [Shape(4096, 32_000), WMT] if ON_GPU else [Shape(4096, 32_000, 128)]
FAST = "triton" if ON_GPU else "torch"


def step(models, name):
    """Each LM is done with before the TM starts. The plain `reference` row sums the three losses instead."""
    options = {
        "backend": name.split(",")[0],
        "low_memory": "low memory" in name,
        "label_smoothing": SMOOTHING,
    }
    *language_models, translation_model = models
    logprobs, pending = [], 0
    for model in language_models:
        scores = linear_cross_entropy(*model.leaves, model.target, **options)
        logprobs.append(scores.logprob.view(-1, LONGEST))
        if name == "reference":
            pending = pending + scores.loss.sum()
        else:
            scores.loss.sum().backward()
    scores = linear_cross_entropy(*translation_model.leaves, translation_model.target, **options)
    tm = scores.logprob.view(-1, LONGEST)
    real = torch.ones_like(tm, dtype=torch.bool)
    weights = npmi_weights_from_logprobs(tm, *logprobs, real, real, c=0.6, backend=options["backend"]).weights
    total = pending + (weights.flatten() * scores.loss).sum()
    total.backward()


@pytest.mark.parametrize("name", ["reference", "reference, one at a time", FAST, f"{FAST}, low memory"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_three_heads(record, sized, name):
    """Results are checked in `test_head`."""
    models = [head_inputs(sized) for _ in range(3)]
    for leaf in (leaf for model in models for leaf in model.leaves):
        leaf.grad = torch.zeros_like(leaf)
    record(lambda: step(models, name), timed=False, operation="three heads", shape=str(sized), contender=name)
    assert all(leaf.grad.isfinite().all() and leaf.grad.any() for model in models for leaf in model.leaves)
