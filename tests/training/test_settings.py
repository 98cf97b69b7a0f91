import pickle
from argparse import Namespace
from dataclasses import FrozenInstanceError

import pytest
import torch
from onmt.constants import DefaultTokens
from onmt.trainer import Trainer as StockTrainer

from onmt_npmi.data import vocabularies
from onmt_npmi.host.options import namespace
from onmt_npmi.host.transforms import PairEncoder
from onmt_npmi.ranks import Ranks
from onmt_npmi.settings import TrainingSettings, freeze
from onmt_npmi.training.assembly import build_trainer
from onmt_npmi.training.launch import parse
from onmt_npmi.training.learner import Learner
from onmt_npmi.training.saver import Saver
from onmt_npmi.training.trainer import Trainer
from onmt_npmi.training.weighting import build_objective, build_schedule
from tests.tiny import latest


def test_settings_are_frozen_and_lose_no_option_on_the_way_to_the_checkpoint(tiny, tmp_path):
    trainer = tiny.trainer(tmp_path, train_steps=1)
    opt = trainer.opt
    with pytest.raises(FrozenInstanceError):
        opt.batch_size = 1
    namespace(opt).data["train"]["weight"] = 7
    assert (opt.data["train"]["weight"], opt.hidden_size, opt.weight_tau) == (1, 16, 0.016)
    assert pickle.loads(pickle.dumps(opt)) == opt
    trainer.run()
    saved = latest(trainer.parts.saver.run)["opt"]
    assert type(saved) is Namespace
    assert freeze(TrainingSettings, saved) == opt


def test_the_parts_still_take_a_namespace(tiny, tmp_path):
    opt, ranks = parse(["-config", str(tiny.config(tmp_path))]), Ranks(device=torch.device("cpu"))
    parts = build_trainer(opt, ranks).parts
    scorer = parts.step.translation.scorer
    assert PairEncoder(opt, parts.vocabs).pipes.keys() == {"train", "valid"}
    assert Learner(scorer, opt, ranks).optimizer.learning_rate() == 0.01
    objective = build_objective(opt, parts.vocabs, scorer.head, None)
    assert build_schedule(opt, objective, origin=0) == parts.schedule
    assert opt.weight_tau == parts.schedule.tau
    assert Trainer(opt, ranks, parts).run() == 0
    assert list(Saver(opt, scorer.model, parts.vocabs, [], steps_done=0).run.checkpoints()) == [6]


def test_the_special_tokens_are_the_hosts():
    ours = vocabularies.PAD, vocabularies.UNKNOWN, vocabularies.EOS
    assert ours == (DefaultTokens.PAD, DefaultTokens.UNK, DefaultTokens.EOS)


def test_the_moving_average_is_the_hosts(tiny, tmp_path):
    trainer = tiny.trainer(tmp_path, objective="ce", average_decay=0.7)
    stock = StockTrainer(trainer.model, None, None, None, {}, None, average_decay=0.7)
    for step in range(1, 6):
        trainer.train_step()
        stock._update_average(step)
        stock.moving_average = [value.clone() for value in stock.moving_average]  # its first is no copy
        torch.testing.assert_close(trainer.moving_average, stock.moving_average, atol=0, rtol=0)


def test_a_program_may_change_the_namespace_of_its_trainer(tiny, tmp_path):
    opt = parse(["-config", str(tiny.config(tmp_path, valid_metrics=[], lm_from=[]))])
    trainer = build_trainer(opt, Ranks(device=torch.device("cpu")))
    trainer.opt.train_steps = 2
    trainer.run()
    assert list(trainer.parts.saver.run.checkpoints()) == [2]
