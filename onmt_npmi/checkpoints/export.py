"""Inference-only models that run without this package."""

import json
import tempfile
from pathlib import Path
from typing import Any

import yaml

from onmt_npmi.checkpoints.format import (
    EXTENSION_KEY,
    FORMAT_VERSION,
    Checkpoint,
    load_checkpoint,
    save_checkpoint,
)
from onmt_npmi.checkpoints.run import refuse_checkpoint_name
from onmt_npmi.checkpoints.tokenization import Tokenization
from onmt_npmi.errors import UserError
from onmt_npmi.files import atomic_write, write_json

TOKENIZATION_FILE = "tokenization.json"
TOKENIZATION_VERSION = 1


def export_pytorch(model: Path, out: Path) -> Path:
    """Write `out`, or `out/model.pt` unless it ends in `.pt`, and return the path of its config.

    That config, for `onmt_translate`, lies beside the model with the tokenizer's files.
    """
    out = out if out.suffix == ".pt" else out / "model.pt"
    checkpoint = _load_for_inference(model)
    if out.exists() and out.samefile(model):
        raise UserError(f"{out}: the export would overwrite the checkpoint that it is made from")
    refuse_checkpoint_name(out)
    if out.name == "model.pt" and (out.parent / "model.bin").exists():
        raise UserError(f"{out.parent}: holds a CTranslate2 export; give each format its own folder")
    tokenization = Tokenization.from_checkpoint(checkpoint)
    checkpoint[EXTENSION_KEY] = {
        "version": FORMAT_VERSION,
        "step": checkpoint.get(EXTENSION_KEY, {}).get("step"),
        "language_models": {},
        "tokenizer": tokenization.tensors(),
    }
    save_checkpoint(checkpoint, out)
    config = {
        "model": out.name,
        "self_attn_type": checkpoint["opt"].self_attn_type,  # onmt_translate overrides the checkpoint's
        "max_length_ratio": 0,  # any other value makes the output depend on the batch
        **_transform_config(tokenization),
        **tokenization.write_files(out.parent, prefix=f"{out.stem}."),
    }
    config_path = out.with_suffix(".translate.yaml")
    with atomic_write(config_path) as file:
        file.write(f"# In this folder: onmt_translate -config {config_path.name} -src IN -output OUT\n")
        yaml.safe_dump(config, file, allow_unicode=True, sort_keys=False)
    return config_path


def export_ctranslate2(model: Path, out: Path, quantization: str | None = None) -> None:
    """Write a CTranslate2 folder with the tokenizer inside. `out` may be new, empty or an earlier export."""
    from onmt_npmi.checkpoints.to_ctranslate2 import convert  # training never needs CTranslate2

    checkpoint = _load_for_inference(model)
    tokenization = Tokenization.from_checkpoint(checkpoint)
    is_free = not out.exists() or (out.is_dir() and not any(out.iterdir()))
    if not is_free and not (out / TOKENIZATION_FILE).is_file():
        raise UserError(f"{out}: exists, and is not an earlier CTranslate2 export; name a new folder")
    out.resolve().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export.", dir=out.resolve().parent) as scratch:
        staged = Path(scratch)
        convert(checkpoint, staged, quantization)
        description = {
            "version": TOKENIZATION_VERSION,
            "transforms": tokenization.transforms,
            "options": tokenization.options,
            "files": tokenization.write_files(staged),
        }
        write_json(staged / TOKENIZATION_FILE, description)
        _publish(staged, out)


def read_tokenization(folder: Path) -> Tokenization:
    """The tokenizer that `export_ctranslate2` left in `folder`."""
    path = folder / TOKENIZATION_FILE
    if not path.is_file():
        raise UserError(
            f"{folder}: has no {TOKENIZATION_FILE}, so its tokenizer is unknown. Name a checkpoint file, "
            "or a folder that `onmt-npmi export` wrote"
        )
    try:
        stored = json.loads(path.read_text(encoding="utf-8-sig"))
        if stored["version"] > TOKENIZATION_VERSION:
            raise UserError(f"{path}: format {stored['version']} needs a newer onmt-npmi")
        files = {option: (folder / name).read_bytes() for option, name in stored["files"].items()}
        return Tokenization(transforms=stored["transforms"], options=stored["options"], files=files)
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{path}: is damaged ({error}); export the model again") from None


def _load_for_inference(path: Path) -> Checkpoint:
    checkpoint = load_checkpoint(path, lazy=True)
    if getattr(checkpoint["opt"], "self_attn_type", None) != "average":
        checkpoint["opt"].self_attn_type = "scaled-dot"  # the same weights as "scaled-dot-flash"
    return checkpoint | {"optim": None}


def _publish(staged: Path, out: Path) -> None:
    """The weights go first and come back last, so a folder that is half replaced cannot be loaded."""
    out.mkdir(exist_ok=True)
    for stale in [out / "model.bin", *out.glob("*_vocabulary.json")]:  # a shared one would hide a new pair
        stale.unlink(missing_ok=True)
    for path in sorted(staged.iterdir(), key=lambda path: path.name == "model.bin"):
        path.replace(out / path.name)


def _transform_config(tokenization: Tokenization) -> dict[str, Any]:
    config = dict(tokenization.options)
    for option, value in tokenization.options.items():
        if isinstance(value, dict):
            config[option] = repr(value)  # the host evaluates it
        elif value is False and option != "gpt2_pretok":
            config[option] = ""  # the switches of `normalize` are parsed by `bool`, to which "False" is true
    if tokenization.transforms:
        config["transforms"] = tokenization.transforms
    if config.get("tgt_prefix"):
        config["tgt_file_prefix"] = True
    return config
