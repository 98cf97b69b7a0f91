import copy

import pytest
import torch

from onmt_npmi.errors import UserError
from onmt_npmi.host.muon import MOMENTUM, WEIGHT_DECAY, Muon, orthogonalised
from tests.tiny import latest, weights


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_the_singular_vectors_stay_and_the_values_come_near_one(scale):
    matrices = torch.randn(3, 8, 24, generator=torch.Generator().manual_seed(1))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    values = left.mT @ orthogonalised(scale * matrices) @ right.mT
    diagonal = values.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(values, diagonal.diag_embed(), atol=1e-4, rtol=0)
    assert 0.65 < diagonal.min() <= diagonal.max() < 1.25
    assert not orthogonalised(0 * matrices).any()


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="torch has Muon from 2.9")
def test_layers_move_as_with_torch_s_muon_and_the_rest_as_with_adam():
    torch.manual_seed(1)
    ours = torch.nn.Sequential(torch.nn.Linear(8, 24), torch.nn.Linear(24, 8))
    ours.generator = torch.nn.Linear(8, 5)
    theirs, start = copy.deepcopy(ours), copy.deepcopy(ours)
    Muon(ours, adam := torch.optim.Adam(ours.parameters(), lr=0.01))
    matrices = [theirs[0].weight, theirs[1].weight]
    keys = {"momentum": MOMENTUM, "weight_decay": WEIGHT_DECAY, "adjust_lr_fn": "match_rms_adamw"}
    others = [theirs[0].bias, theirs[1].bias, *theirs.generator.parameters()]
    optimizers = [adam, torch.optim.Muon(matrices, lr=0.01, **keys), torch.optim.Adam(others, lr=0.01)]
    for _ in range(4):
        for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for one, other, before in zip(ours.parameters(), theirs.parameters(), start.parameters(), strict=True):
        assert (one - other).norm() < 0.05 * (other - before).norm()  # torch's rounds to bfloat16


@pytest.mark.parametrize("keys", [{"muon": False}, {"objective": None}], ids=["adam", "stock"])
def test_adam_goes_on_from_muon(tiny, tmp_path, keys):
    first = tiny.train(tmp_path / "muon", objective="ce", muon=True)
    then = tiny.train(
        tmp_path, **{"objective": "ce", **keys}, train_from=str(first.last(1)[0]), train_steps=8
    )
    before, after = (weights(latest(run), False) for run in (first, then))
    assert latest(first)["optim"]["muon"] and "muon" not in latest(then)["optim"]
    assert 0 < max((after[name] - before[name]).abs().max() for name in before) < 0.05


def test_an_fp16_overflow_skips_the_step(tiny, tmp_path):
    if torch.__version__ < "2.3":
        pytest.skip("fp16 on the CPU needs a newer torch")
    trainer = tiny.trainer(tmp_path, objective="ce", muon=True, model_dtype="fp16")
    before = copy.deepcopy(trainer.model.state_dict())
    trainer.optim.backward(sum(each.sum() for each in trainer.model.parameters()) * torch.inf)
    trainer.optim.step()
    torch.testing.assert_close(trainer.model.state_dict(), before, atol=0, rtol=0)


def test_muon_needs_adam(tiny, tmp_path):
    with pytest.raises(UserError, match="muon needs `optim: adam`"):
        tiny.trainer(tmp_path, muon=True, optim="sgd")
