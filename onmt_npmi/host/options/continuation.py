"""Which checkpoint a run starts from, and which of its options then hold."""

from argparse import Namespace
from pathlib import Path

from onmt import opts
from onmt.utils.logging import logger
from onmt.utils.parse import ArgumentParser

from onmt_npmi.checkpoints.format import Checkpoint, Extension
from onmt_npmi.checkpoints.run import Run
from onmt_npmi.errors import UserError
from onmt_npmi.host.options.checks import HONOURED
from onmt_npmi.host.options.parsing import option_names
from onmt_npmi.settings.flags import WEIGHT_KEYS
from onmt_npmi.settings.keys import Kept
from onmt_npmi.settings.training import keys_kept
from onmt_npmi.text.config import EMBEDDING_FILE_KEYS

# The host lists these among the model's options, but they do not shape its parameters.
_FREE_MODEL_KEYS = {
    *("model_dtype", "freeze_encoder", "freeze_decoder", "update_vocab", "use_ckpting", "apex_opt_level"),
    *("loss_scale", "lambda_align", "lambda_coverage", "lm_prior_model", "zero_out_prompt_loss"),
}
_DROPOUT_KEYS = {"dropout", "attention_dropout", "dropout_steps"}
_VOCABULARY_KEYS = {
    *("src_vocab", "tgt_vocab", "share_vocab", "src_vocab_size", "tgt_vocab_size", "vocab_size_multiple"),
    *("src_words_min_frequency", "tgt_words_min_frequency", "decoder_start_token", "default_specials"),
}
_INITIALISATION_KEYS = {"param_init", "param_init_glorot", "embeddings_type", *EMBEDDING_FILE_KEYS}
_OPTIMISER_KEYS = {
    *("optim", "learning_rate_decay", "start_decay_steps", "decay_steps", "decay_method", "warmup_steps"),
    *("adam_beta1", "adam_beta2", "max_grad_norm", "adagrad_accumulator_init"),
}
_UNREMARKABLE = {"config", "train_from", "resume", "reset_optim", "self_attn_type", "data_task", "timeout"}


def starting_checkpoint(opt: Namespace) -> Path | None:
    """With `resume`, the run's own latest checkpoint comes before `train_from`."""
    if opt.resume and (latest := Run(Path(opt.save_model)).last(1)):
        # These said how to take over from `train_from`, which has been done.
        opt.train_from, opt.reset_optim, opt.update_vocab = str(latest[0]), "none", False
    return Path(opt.train_from) if opt.train_from else None


def merge_options(opt: Namespace, checkpoint: Checkpoint) -> None:
    """The checkpoint fixes the model's shape, and fills in what the config leaves out. Every change is named."""
    saved = vars(ArgumentParser.ckpt_model_opts(checkpoint["opt"]))
    given = {key for key in getattr(opt, "_given", vars(opt)) if getattr(opt, key, None) != "auto"}
    fixed = set() if opt.override_opts else option_names(opts.model_opts) - _FREE_MODEL_KEYS
    if not opt.update_vocab:
        fixed |= _VOCABULARY_KEYS | _INITIALISATION_KEYS | keys_kept(Kept.WITH_PARAMETERS)
    inherited = keys_kept(Kept.UNLESS_GIVEN)
    if not given & _DROPOUT_KEYS or len(saved["dropout"]) == len(opt.dropout):  # their lengths must agree
        inherited |= _DROPOUT_KEYS
    if opt.tensorboard_log_dir == saved.get("tensorboard_log_dir") and "tensorboard_log_dir_dated" in saved:
        opt.tensorboard_log_dir_dated = saved["tensorboard_log_dir_dated"]  # the same curves go on
    if Extension.of(checkpoint).language_models and not opt.update_vocab:
        fixed |= keys_kept(Kept.WITH_LANGUAGE_MODELS) | {"lm_from"}
    if opt.reset_optim in ("none", "states"):
        inherited |= _OPTIMISER_KEYS | keys_kept(Kept.WITH_OPTIMISER)
    if opt.reset_optim in ("none", "keep_states"):
        fixed.add("optim")
        if saved["optim"] not in HONOURED["optim"] and checkpoint.get("optim"):
            raise UserError(
                f"the checkpoint's {saved['optim']} cannot go on; set `optim: adam` and `reset_optim: states`"
            )
    if saved.get("objective") == opt.objective and opt.reset_optim != "all":
        inherited |= WEIGHT_KEYS.keys()

    for key in sorted(vars(opt).keys() & saved.keys()):
        old, new = saved[key], getattr(opt, key)
        if old == new or key.startswith("_"):
            continue
        if key in fixed or (key in inherited and key not in given):
            setattr(opt, key, old)
            if key in given and key not in _UNREMARKABLE:
                logger.warning(f"Ignored: `{key}: {new}`. The checkpoint fixes it at {old}.")
        elif key not in _UNREMARKABLE:
            logger.info(f"Applied: {key} changes from {old} to {new}.")
