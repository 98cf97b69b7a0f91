"""The keys that we add to `onmt_train`. Each is also a flag."""

from collections.abc import Mapping
from typing import Any

from onmt_npmi.objectives import Option
from onmt_npmi.objectives.registry import OBJECTIVES


def _key(help: str, **settings: Any) -> dict[str, Any]:
    return {"help": help, **settings}


def _switch(help: str) -> dict[str, Any]:
    return _key(help, action="store_true")


def objective_keys(options: Mapping[str, Option]) -> dict[str, dict[str, Any]]:
    def describe(option: Option) -> dict[str, Any]:
        kind = type(option.default)
        parse = (lambda text: text.lower() in ("true", "yes", "1")) if kind is bool else kind
        return _key(option.help.replace("%", "%%"), type=parse, default=option.default)

    return {name: describe(option) for name, option in options.items()}


WEIGHT_KEYS = {
    "weight_levels": _key(
        "The levels that are weighted.",
        nargs="*",
        choices=["token", "sentence"],
        default=["token", "sentence"],
    ),
    "weight_schedule": _key("How c grows. By default, the objective's own.", choices=["exponential", "step"]),
    "weight_c0": _key("The exponential schedule's limit.", type=float, default=0.6),
    "weight_r": _key("The exponential schedule's base.", type=float, default=0.99),
    "weight_tau": _key("The exponential schedule's time scale. By default, 0.016 of the run.", type=float),
    "weight_start": _key(
        "The step schedule's first weighted step. By default, a third of the run.", type=int
    ),
    "weight_cap": _key(
        "The largest product of the two relative scores; 0 for none.", type=float, default=10.0
    ),
    **objective_keys({name: option for kind in OBJECTIVES.values() for name, option in kind.options.items()}),
}

LM_SHAPE_KEYS = {
    "lm_layers": _key("Layers of each language model. By default, the decoder's.", type=int),
    "lm_hidden_size": _key("Width of each language model. By default, the decoder's.", type=int),
    "lm_heads": _key("Attention heads of each language model. By default, the decoder's.", type=int),
    "lm_ff": _key("Feed-forward width of each language model. By default, the decoder's.", type=int),
    "lm_shared": _switch("One language model serves both sides. Needs share_vocab."),
}

KEYS = {
    "objective": _key(f"{', '.join(OBJECTIVES)}, or file.py:Class. Absent, the stock trainer runs."),
    "loss_backend": _key(
        "The loss kernels.", choices=["auto", "triton", "torch", "reference"], default="auto"
    ),
    "loss_low_memory": _switch("Compute the output layer in chunks, for large vocabularies."),
    **WEIGHT_KEYS,
    **LM_SHAPE_KEYS,
    "lm_from": _key("Start from trained language models: TARGET, or SOURCE TARGET.", nargs="+", default=[]),
    "lm_frozen": _switch("Do not train the language models that lm_from gave."),
    "param_init_normal_embeddings": _switch(
        "Draw new word embeddings from N(0, 1 / width), as fairseq does."
    ),
    "learning_rate_cooldown": _key(
        "Multiplies the rate at each sixteenth of the run's last quarter.", type=float, default=1.0
    ),
    "adam_eps": _key("Adam's epsilon.", type=float, default=1e-8),
    "cuda_graphs": _switch("Replay each step as CUDA graphs, over a bounded set of padded shapes."),
    "torch_compile": _switch("Compile the Transformer layers. On one GPU, this turns cuda_graphs on too."),
    "encoding": _key("Encoding of the corpora. A corpus under `data` may name its own.", default="utf-8"),
    "resume": _switch("Continue from the latest checkpoint of save_model, if there is one."),
    "keep_best": _key(
        "Keep the best N checkpoints by validation BLEU, beside the last.", type=int, default=0
    ),
    "bt_regime": _key("How synthetic corpora meet authentic ones.", choices=["mix", "block"], default="mix"),
    "bt_block_steps": _key("Steps in a synthetic block and in an authentic one.", type=int, nargs=2),
    "bt_block_passes": _key(
        "The same, in passes over each kind of data. By default, 1 1.", type=float, nargs=2
    ),
    "bt_tag": _key("A token to put before each synthetic source, such as <BT>."),
}

CORPUS_KEYS = {
    *("path_src", "path_tgt", "path_txt", "path_align", "transforms", "weight", "synthetic", "encoding"),
    # The host's transforms read these from each corpus.
    *("src_prefix", "tgt_prefix", "src_suffix", "tgt_suffix", "src_lang", "tgt_lang", "penn", "norm_numbers"),
    *("norm_quote_commas", "pre_replace_unicode_punct", "post_remove_control_chars", "upper_corpus_ratio"),
    *("src_eq_tgt", "same_char", "same_word", "scripts_ok", "scripts_nok", "src_tgt_ratio", "langid"),
    *("avg_tok_min", "avg_tok_max"),
}
