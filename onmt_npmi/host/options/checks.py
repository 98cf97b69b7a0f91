"""What we refuse before training starts: options that we cannot honour, and values that make no sense."""

import math
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml
from onmt.scorers import AVAILABLE_SCORERS
from onmt.transforms import AVAILABLE_TRANSFORMS
from onmt.utils.parse import ArgumentParser

from onmt_npmi.errors import UserError
from onmt_npmi.host.options.keys import CORPUS_KEYS
from onmt_npmi.text.config import EMBEDDING_FILE_KEYS, refuse_unknown_keys
from onmt_npmi.training.early_stopping import CRITERIA

# Host option -> the values that we honour.
HONOURED: dict[str, tuple[Any, ...]] = {
    "copy_attn": (False,),
    "generator_function": ("softmax",),
    "lambda_align": (0,),
    "lambda_coverage": (0,),
    "lm_prior_model": (None, ""),
    "zero_out_prompt_loss": (False,),
    "truncated_decoder": (0,),
    "parallel_mode": ("data_parallel",),
    "optim": ("adam", "sgd", "adagrad", "adadelta", "adafactor"),
    "apex_opt_level": ("",),
    "loss_scale": (0,),
    "lora_layers": ([],),
    "lora_embedding": (False,),
    "quant_layers": ([],),
    "save_format": ("pytorch",),
    "n_src_feats": (0,),
    "src_seq_length_trunc": (None,),
    "tgt_seq_length_trunc": (None,),
    "single_pass": (False,),
    "bucket_size_init": (-1,),
    "bucket_size_increment": (0,),
    "n_sample": (0,),
    "dump_transforms": (False,),
    "exp_host": ("",),
}
_REFUSED_TRANSFORMS = ("docify", "inferfeats", "insert_mask_before_placeholder")

_POSITIVE = (
    *("batch_size", "valid_batch_size", "bucket_size", "accum_count", "valid_steps", "report_every"),
    *("weight_tau", "adam_eps", "bt_block_steps", "bt_block_passes", "average_every", "batch_size_multiple"),
    *("lm_layers", "lm_hidden_size", "lm_heads", "lm_ff"),
)
_NOT_NEGATIVE = (
    "learning_rate",
    "weight_cap",
    "weight_start",
    "keep_best",
    "num_workers",
    "save_checkpoint_steps",
    "train_steps",
)
_SHARES = ("weight_c0", "weight_r", "label_smoothing", "dropout", "attention_dropout")


def check_as_host(validate: Callable[[Namespace], None], opt: Namespace) -> None:
    """Run one of the host's checks, which report by assertion."""
    try:
        validate(opt)
    except (AssertionError, ValueError) as error:
        raise UserError(" ".join(str(error).split())) from None


def check_data(opt: Namespace) -> None:
    """Check the `data` block, and let the host turn it from text into a mapping."""
    corpora = yaml.safe_load(opt.data)
    if not isinstance(corpora, dict) or not all(isinstance(corpus, dict) for corpus in corpora.values()):
        raise UserError("`data` must map each corpus's name to its keys, such as path_src and path_tgt")
    if not corpora.keys() - {"valid"}:
        raise UserError("`data` names no training corpus")
    for name, corpus in corpora.items():
        _check_corpus(name, corpus, opt)
    check_as_host(ArgumentParser._validate_data, opt)
    ArgumentParser._get_all_transform(opt)
    check_as_host(ArgumentParser._validate_transforms_opts, opt)


def _check_corpus(name: str, corpus: dict[str, Any], opt: Namespace) -> None:
    where = f"corpus '{name}'"
    refuse_unknown_keys(corpus, CORPUS_KEYS, where)
    transforms = corpus.get("transforms", opt.transforms)
    if not isinstance(transforms, list):
        raise UserError(f"{where}: transforms must be a list, such as [sentencepiece]")
    refuse_unknown_keys(transforms, AVAILABLE_TRANSFORMS, f"{where}, transforms")
    for refused in ("path_txt", "path_align", *_REFUSED_TRANSFORMS):
        if refused in corpus or refused in transforms:
            raise UserError(f"{where}: {refused} cannot be used with `objective`")
    for key in ("path_src",) if opt.model_task == "lm" else ("path_src", "path_tgt"):
        if key not in corpus:
            raise UserError(f"{where}: {key} is missing")
        if not Path(str(corpus[key])).is_file():
            raise UserError(f"{where}: {key} is {corpus[key]}, and there is no such file")
    weight = corpus.get("weight", 1)
    if not isinstance(weight, int | float) or not 0 <= weight < math.inf:
        raise UserError(f"{where}: weight must be a number, 0 or more, not {weight!r}")
    if not isinstance(corpus.get("synthetic", False), bool):
        raise UserError(f"{where}: synthetic must be true or false")


def check_options(opt: Namespace) -> None:
    """Check the options that the run will really use, those from its checkpoint included."""
    for key, honoured in HONOURED.items():
        if (value := getattr(opt, key)) not in honoured:
            others = f"; use one of {', '.join(honoured)}" if key == "optim" else "; remove it"
            raise UserError(f"`{key}: {value}` cannot be used with `objective`{others}")
    _check_range(opt, _POSITIVE, "above 0", lambda value: 0 < value < math.inf)
    _check_range(opt, _NOT_NEGATIVE, "0 or more", lambda value: value >= 0)
    _check_range(opt, _SHARES, "from 0 to 1", lambda value: 0 <= value <= 1)
    refuse_unknown_keys(opt.valid_metrics, AVAILABLE_SCORERS, "valid_metrics")
    refuse_unknown_keys(
        [name.lower() for name in opt.early_stopping_criteria or []], CRITERIA, "early_stopping_criteria"
    )

    kinds = {bool(c.get("synthetic")) for name, c in opt.data.items() if name != "valid" and c["weight"] > 0}
    blocks = opt.bt_regime == "block"
    transformer = opt.encoder_type == opt.decoder_type == "transformer" or opt.model_task == "lm"
    for faulty, message in [
        (opt.seed >= 2**32, "seed must be under 2 ** 32"),
        (min(opt.accum_steps) > 0, "accum_steps must begin with 0"),
        (opt.decay_method != "none" and opt.warmup_steps <= 0, "warmup_steps must be above 0"),
        (not kinds, "every training corpus has weight 0"),
        (
            blocks and len(kinds) < 2,
            "bt_regime block needs an authentic corpus and one with `synthetic: true`",
        ),
        (opt.bt_block_steps and opt.bt_block_passes, "give bt_block_steps or bt_block_passes, not both"),
        (opt.bt_tag and " " in opt.bt_tag, "bt_tag must be one token, without spaces"),
        (opt.lm_shared and not opt.share_vocab, "lm_shared needs a joint vocabulary: set share_vocab"),
        (opt.share_embeddings and not opt.share_vocab, "share_embeddings needs share_vocab"),
        (opt.lm_frozen and not opt.lm_from, "lm_frozen needs lm_from"),
        (len(opt.lm_from) > 2, "lm_from takes one or two files: TARGET, or SOURCE TARGET"),
        (opt.model_task == "lm" and opt.objective != "ce", "model_task lm trains with `objective: ce` alone"),
        (opt.model_task == "lm" and translation_metrics(opt), "a language model has no validation BLEU"),
        (opt.decay_method.startswith("noam") and opt.hidden_size <= 0, "decay_method noam needs hidden_size"),
        (not opt.param_init and not opt.param_init_glorot, "`param_init: 0` needs `param_init_glorot: true`"),
        (
            opt.param_init_normal_embeddings and any(getattr(opt, key) for key in EMBEDDING_FILE_KEYS),
            "param_init_normal_embeddings would overwrite the pretrained embeddings; remove one of the two",
        ),
        (not 0 < opt.learning_rate_cooldown <= 1, "learning_rate_cooldown must be above 0, and 1 at most"),
        (transformer and opt.dec_hid_size % opt.heads, "hidden_size must be a multiple of heads"),
        (
            transformer and {opt.src_word_vec_size, opt.tgt_word_vec_size} != {opt.dec_hid_size},
            "a Transformer's word_vec_size must equal its hidden_size",
        ),
        (
            (opt.cuda_graphs or opt.torch_compile)
            and (not transformer or opt.num_experts or opt.use_ckpting),
            "cuda_graphs and torch_compile need a Transformer without num_experts or use_ckpting",
        ),
        (
            (opt.cuda_graphs or opt.torch_compile) and opt.max_relative_positions < 0,
            "cuda_graphs and torch_compile cannot follow the growing tables of rotary or ALiBi positions",
        ),
        (
            "valid" not in opt.data and (opt.early_stopping or translation_metrics(opt)),
            "early_stopping, keep_best and valid_metrics need a corpus named `valid`",
        ),
    ]:
        if faulty:
            raise UserError(message)


def translation_metrics(opt: Namespace) -> list[str]:
    """`valid_metrics`, and BLEU if checkpoints or early stopping depend on it."""
    needs_bleu = opt.keep_best or "bleu" in [name.lower() for name in opt.early_stopping_criteria or []]
    return list(dict.fromkeys([*opt.valid_metrics, *(["BLEU"] if needs_bleu else [])]))


def _check_range(
    opt: Namespace, keys: tuple[str, ...], expected: str, holds: Callable[[float], bool]
) -> None:
    for key in keys:
        value = getattr(opt, key)
        if value is not None and not all(map(holds, value if isinstance(value, list) else [value])):
            raise UserError(f"{key} must be {expected}, not {value}")
