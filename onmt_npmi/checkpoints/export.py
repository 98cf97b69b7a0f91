"""Inference-only models that run without this package."""

import argparse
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
from onmt_npmi.checkpoints.tokenization import Tokenization
from onmt_npmi.errors import UserError
from onmt_npmi.files import atomic_write, write_json

TOKENIZATION_FILE = "tokenization.json"
TOKENIZATION_VERSION = 1

# Option -> the values that CTranslate2's encoder-decoder reproduces; the first is the default. Its own
# converter lets several of the others through, and the result then translates differently.
_CTRANSLATE2_SUPPORTS: dict[str, tuple[Any, ...]] = {
    "encoder_type": ("transformer",),
    "decoder_type": ("transformer",),
    "self_attn_type": ("scaled-dot",),
    "pos_ffn_activation_fn": ("relu", "gelu"),
    "layer_norm": ("standard",),
    "parallel_residual": (False,),
    "copy_attn": (False,),
    "relative_positions_buckets": (0,),
    "sliding_window": (0,),
    "num_kv": (0,),
    "num_experts": (0,),
    "n_src_feats": (0,),
    "lora_layers": ([],),
    "lora_embedding": (False,),
}


def export_pytorch(model: Path, out: Path) -> Path:
    """Write `out` (or `out/model.pt`), with the tokenizer's files and a config for `onmt_translate` beside it.

    Returns the config's path.
    """
    out = out if out.suffix == ".pt" else out / "model.pt"
    checkpoint = _load_for_inference(model)
    if out.exists() and out.samefile(model):
        raise UserError(f"{out}: the export would overwrite the checkpoint that it is made from")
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
    """Write a CTranslate2 folder with the tokenizer inside. It replaces an earlier export, and nothing else."""
    checkpoint = _load_for_inference(model)
    tokenization = Tokenization.from_checkpoint(checkpoint)
    is_free = not out.exists() or (out.is_dir() and not any(out.iterdir()))
    if not is_free and not (out / TOKENIZATION_FILE).is_file():
        raise UserError(f"{out}: exists, and is not an earlier export; name a new folder")
    specification = _ctranslate2_specification(checkpoint, model)
    specification.validate()
    specification.optimize(quantization=quantization)

    out.resolve().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export.", dir=out.resolve().parent) as scratch:
        staged = Path(scratch)
        specification.save(scratch)
        description = {
            "version": TOKENIZATION_VERSION,
            "transforms": tokenization.transforms,
            "options": tokenization.options,
            "files": tokenization.write_files(staged),
        }
        write_json(staged / TOKENIZATION_FILE, description)
        out.mkdir(exist_ok=True)
        # Without its weights the folder cannot load, so they go first and come back last. An old
        # shared vocabulary would be read in place of two new ones.
        for stale in [out / "model.bin", *out.glob("*_vocabulary.json")]:
            stale.unlink(missing_ok=True)
        for path in sorted(
            staged.iterdir(), key=lambda path: (path.name == "model.bin", path.name != TOKENIZATION_FILE)
        ):
            path.replace(out / path.name)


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


def _transform_config(tokenization: Tokenization) -> dict[str, Any]:
    # The host takes a dictionary as a string, and reads the text "False" as true.
    config = {
        option: repr(value) if isinstance(value, dict) else value
        for option, value in tokenization.options.items()
    }
    if tokenization.transforms:
        config["transforms"] = tokenization.transforms
    if config.get("tgt_prefix"):
        config["tgt_file_prefix"] = True
    return config


def _ctranslate2_specification(checkpoint: Checkpoint, path: Path) -> Any:
    from ctranslate2.converters.opennmt_py import set_transformer_spec
    from ctranslate2.specs import Activation, TransformerSpec

    opt, vocab = checkpoint["opt"], checkpoint["vocab"]
    if unsupported := _unsupported_by_ctranslate2(opt):
        raise UserError(f"{path}: CTranslate2 cannot run {', '.join(unsupported)}; use --format pytorch")
    specification = TransformerSpec.from_config(
        (opt.enc_layers, opt.dec_layers),
        opt.heads,
        with_relative_position=opt.max_relative_positions > 0,
        activation=Activation.GELU if opt.pos_ffn_activation_fn == "gelu" else Activation.RELU,
    )
    specification.config.decoder_start_token = vocab.get("decoder_start_token", "<s>")
    specification.config.layer_norm_epsilon = getattr(opt, "norm_eps", 1e-6)  # its own default is 1e-5
    head = {f"generator.{name}": weight for name, weight in checkpoint["generator"].items()}
    set_transformer_spec(specification, checkpoint["model"] | head)
    specification.register_source_vocabulary(vocab["src"])
    specification.register_target_vocabulary(vocab["tgt"])
    return specification


def _unsupported_by_ctranslate2(opt: argparse.Namespace) -> list[str]:
    unsupported = [
        f"`{option}: {getattr(opt, option)}`"
        for option, values in _CTRANSLATE2_SUPPORTS.items()
        if getattr(opt, option, values[0]) not in values
    ]
    if not opt.position_encoding and opt.max_relative_positions <= 0:
        unsupported.append("a model with neither `position_encoding` nor `max_relative_positions` above 0")
    return unsupported
