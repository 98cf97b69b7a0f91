"""What we refuse before training starts: the host's options that we cannot honour, or that it leaves unchecked."""

import math
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from onmt.scorers import AVAILABLE_SCORERS
from onmt.transforms import AVAILABLE_TRANSFORMS
from onmt.utils.parse import ArgumentParser

from onmt_npmi.errors import UserError
from onmt_npmi.settings import TrainingSettings, freeze
from onmt_npmi.settings.checks import check_settings, refuse_first, translation_metrics
from onmt_npmi.text.config import EMBEDDING_FILE_KEYS, parse_yaml, refuse_unknown_keys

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

CORPUS_KEYS = {
    *("path_src", "path_tgt", "path_txt", "path_align", "transforms", "weight", "synthetic", "encoding"),
    "path_weights",
    # The host's transforms read these from each corpus.
    *("src_prefix", "tgt_prefix", "src_suffix", "tgt_suffix", "src_lang", "tgt_lang", "penn", "norm_numbers"),
    *("norm_quote_commas", "pre_replace_unicode_punct", "post_remove_control_chars", "upper_corpus_ratio"),
    *("src_eq_tgt", "same_char", "same_word", "scripts_ok", "scripts_nok", "src_tgt_ratio", "langid"),
    *("avg_tok_min", "avg_tok_max"),
}


def check_as_host(validate: Callable[[Namespace], None], opt: Namespace) -> None:
    """Run one of the host's checks, which report by assertion."""
    try:
        validate(opt)
    except (AssertionError, ValueError) as error:
        raise UserError(" ".join(str(error).split()) or f"OpenNMT-py's {validate.__name__} failed") from None


def check_data(opt: Namespace) -> None:
    """Check the `data` block, and let the host turn it from text into a mapping."""
    corpora = parse_yaml(opt.data, "`data`")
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
    if name == "valid" and "path_weights" in corpus:
        raise UserError(f"{where}: path_weights is for training corpora; validation counts every pair alike")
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
    settings = freeze(TrainingSettings, opt)
    check_settings(settings)
    refuse_unknown_keys(
        translation_metrics(settings), [*AVAILABLE_SCORERS, "chrF", "chrF++"], "valid_metrics"
    )

    transformer = opt.encoder_type == opt.decoder_type == "transformer" or opt.model_task == "lm"
    refuse_first(
        (opt.decay_method != "none" and opt.warmup_steps <= 0, "warmup_steps must be above 0"),
        (opt.share_embeddings and not opt.share_vocab, "share_embeddings needs share_vocab"),
        (opt.model_task == "lm" and opt.objective != "ce", "model_task lm trains with `objective: ce` alone"),
        (opt.model_task == "lm" and translation_metrics(settings), "a language model has no validation BLEU"),
        (opt.decay_method.startswith("noam") and opt.hidden_size <= 0, "decay_method noam needs hidden_size"),
        (not opt.param_init and not opt.param_init_glorot, "`param_init: 0` needs `param_init_glorot: true`"),
        (
            opt.param_init_normal_embeddings and any(getattr(opt, key) for key in EMBEDDING_FILE_KEYS),
            "param_init_normal_embeddings would overwrite the pretrained embeddings; remove one of the two",
        ),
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
    )
