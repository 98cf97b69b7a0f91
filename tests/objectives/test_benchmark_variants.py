import torch

from benchmarks.converged.word_weights import WordNpmi
from benchmarks.shuffled_weights import ShuffledNpmi
from onmt_npmi.objectives.npmi import Npmi
from tests.objectives.toy_languages import EOS, World


def test_the_control_has_the_weights_of_npmi_on_other_real_tokens():
    torch.manual_seed(0)
    world = World()
    batch = world.batch(world.pairs(100), spare_rows=2, spare_columns=3)
    true, dealt = (objective(world.settings())(batch).weights for objective in (Npmi, ShuffledNpmi))
    real = batch.target_mask
    assert dealt[real].sort().values.equal(true[real].sort().values)
    assert not dealt[~real].any()
    assert torch.corrcoef(torch.stack([true[real], dealt[real]]))[0, 1].abs() < 0.1


def test_a_words_pieces_share_their_mean_weight():
    world = World()
    batch = world.batch([(f"{world.source[0]} 12", f"{world.target[0]} 12 345")], spare_columns=2)
    assert batch.target[0, 6] == EOS  # after words of 1, 2 and 3 pieces
    batch.tm[0, :6] += torch.tensor([0.0, 0.5, -2.0, 3.0, 0.0, 4.0])
    plain, shared = (objective(world.settings())(batch).weights[0] for objective in (Npmi, WordNpmi))
    words = plain.split([1, 2, 3, 1, 2])
    assert words[1].std() > 0.1 and words[2].std() > 0.1
    torch.testing.assert_close(shared, torch.cat([word.mean().expand(len(word)) for word in words]))
