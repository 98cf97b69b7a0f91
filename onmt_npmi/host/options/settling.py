"""From the options as given to those that the run uses."""

import secrets
from argparse import Namespace
from datetime import datetime
from typing import NamedTuple, cast

from onmt.inputters.inputter import dict_to_vocabs
from onmt.modules.embeddings import prepare_pretrained_embeddings
from onmt.utils.parse import ArgumentParser

from onmt_npmi.checkpoints.format import Checkpoint, load_checkpoint
from onmt_npmi.data.vocabularies import Vocabularies
from onmt_npmi.errors import UserError
from onmt_npmi.host.models.building import avoid_flash_branch
from onmt_npmi.host.options import Options, namespace
from onmt_npmi.host.options.checks import check_as_host, check_data, check_options
from onmt_npmi.host.options.continuation import merge_options, starting_checkpoint
from onmt_npmi.host.vocabularies import build_vocabularies
from onmt_npmi.log import logger
from onmt_npmi.ranks import Ranks
from onmt_npmi.settings import TrainingSettings, freeze
from onmt_npmi.settings.idle import warn_of_idle_keys


class Start(NamedTuple):
    opt: TrainingSettings
    checkpoint: Checkpoint | None  # that the run goes on from
    vocabs: Vocabularies


def settle(options: Options, ranks: Ranks) -> Start:
    opt = namespace(options)
    logger.info(
        f"onmt-npmi: objective {opt.objective}, on {ranks.count} x {ranks.device.type}, in {opt.model_dtype}."
    )
    ArgumentParser.update_model_opts(opt)
    check_data(opt)
    checkpoint = _take_over_checkpoint(opt, ranks)
    given = vars(opt).pop("_given", [])
    check_as_host(ArgumentParser.validate_model_opts, opt)
    check_options(opt)
    warn_of_idle_keys(freeze(TrainingSettings, opt), given)

    if opt.seed <= 0:
        opt.seed = ranks.broadcast(1 + secrets.randbelow(2**31 - 1))
        logger.info(f"No seed was given; drew {opt.seed}.")
    if opt.tensorboard and not hasattr(opt, "tensorboard_log_dir_dated"):
        opt.tensorboard_log_dir_dated = f"{opt.tensorboard_log_dir}/{datetime.now():%b-%d_%H-%M-%S}"
    avoid_flash_branch(opt)
    vocabs = _vocabularies(opt, checkpoint)
    if opt is options:  # a program's own Namespace stays the trainer's `opt`, which the program may change
        return Start(cast(TrainingSettings, opt), checkpoint, vocabs)
    return Start(freeze(TrainingSettings, opt), checkpoint, vocabs)


def _take_over_checkpoint(opt: Namespace, ranks: Ranks) -> Checkpoint | None:
    path = starting_checkpoint(opt)
    if len(set(ranks.gather(path and path.name))) > 1:
        raise UserError(
            "the ranks see different checkpoints; save_model must be on a disk that all nodes share"
        )
    if not path:
        return None
    checkpoint = load_checkpoint(path)
    logger.info(f"Continuing from {path}.")
    merge_options(opt, checkpoint)
    return checkpoint


def _vocabularies(opt: Namespace, checkpoint: Checkpoint | None) -> Vocabularies:
    if checkpoint and not opt.update_vocab:
        return dict_to_vocabs(checkpoint["vocab"])
    vocabs = build_vocabularies(opt)
    check_as_host(ArgumentParser._validate_vocab_opts, opt)
    prepare_pretrained_embeddings(opt, vocabs)  # sets pre_word_vecs_enc and pre_word_vecs_dec
    return vocabs
