"""Each model's training config, from the one for the authentic data."""

from pathlib import Path
from typing import Any

from onmt_npmi.experiments.training import Config

_SIDES = {"src": "tgt", "tgt": "src"}
_NOT_A_SIDE = {"src_eq_tgt", "src_tgt_ratio"}
_JOINT_VOCABULARY = {"src_vocab", "src_vocab_size", "src_words_min_frequency"}  # the host reads these alone
_ONE_WAY = {"train_from", "lm_from"}  # models of the forward direction
_SYNTHETIC = "back-translated"


def reverse(config: Config) -> Config:
    """The same training, from the target language to the source language."""
    joint = _JOINT_VOCABULARY | set(map(_other_side, _JOINT_VOCABULARY)) if config.get("share_vocab") else ()
    swapped = {
        key if key in joint else _other_side(key): config[key] for key in config if key not in _ONE_WAY
    }
    swapped["data"] = {
        name: {_other_side(key): value for key, value in corpus.items()}
        for name, corpus in config["data"].items()
    }
    return swapped


def authentic_only(config: Config) -> Config:
    return {key: value for key, value in config.items() if not key.startswith("bt_")}


def with_synthetic(config: Config, source: Path, target: Path, weight: float) -> Config:
    """The new corpus takes the transforms of the first authentic one."""
    like: dict[str, Any] = next((corpus for name, corpus in config["data"].items() if name != "valid"), {})
    own = {"path_src": source, "path_tgt": target, "encoding": "utf-8", "weight": weight, "synthetic": True}
    return {**config, "data": {**config["data"], _SYNTHETIC: like | own}}


def learnt_text(config: Config) -> list[tuple[Path, str]]:
    """The target files with their encodings, for a shortlist. Empty where one is of no use, or would harm."""
    corpora = _training_corpora(config)
    transforms = (
        name for corpus in corpora for name in corpus.get("transforms", config.get("transforms", []))
    )
    if not config.get("share_vocab") or config.get("train_from") or "uppercase" in transforms:
        return []
    encoding = config.get("encoding", "utf-8")
    return [
        (corpus["path_tgt"], corpus.get("encoding", encoding)) for corpus in corpora if "path_tgt" in corpus
    ]


def _training_corpora(config: Config) -> list[dict[str, Any]]:
    return [corpus for name, corpus in config["data"].items() if name != "valid"]


def _other_side(key: str) -> str:
    return key if key in _NOT_A_SIDE else "_".join(_SIDES.get(word, word) for word in key.split("_"))
