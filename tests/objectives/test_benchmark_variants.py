import torch

from benchmarks.shuffled_weights import ShuffledNpmi
from onmt_npmi.objectives.npmi import Npmi
from tests.objectives.toy_languages import World


def test_the_control_has_the_weights_of_npmi_on_other_real_tokens():
    torch.manual_seed(0)
    world = World()
    batch = world.batch(world.pairs(100), spare_rows=2, spare_columns=3)
    true, dealt = (objective(world.settings())(batch).weights for objective in (Npmi, ShuffledNpmi))
    real = batch.target_mask
    assert dealt[real].sort().values.equal(true[real].sort().values)
    assert not dealt[~real].any()
    assert torch.corrcoef(torch.stack([true[real], dealt[real]]))[0, 1].abs() < 0.1
