"""From streams of pairs to a folder that `onmt_train` runs as it is."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onmt_npmi.datasets.recipe import (
    gpu_settings,
    read_recipe,
    recipe_for_size,
    regularise,
    render_config,
    rescale,
)
from onmt_npmi.datasets.splits import Pair, Splits, is_blank
from onmt_npmi.datasets.subwords import train_subwords, write_vocabulary
from onmt_npmi.errors import UserError
from onmt_npmi.files import atomic_write, sole_writer_in
from onmt_npmi.progress import track

_SPLITS = ("train", "valid", "test")
_SUBWORDS, _VOCABULARY, _CONFIG = "spm.model", "vocab.txt", "train.yaml"


@dataclass(frozen=True, kw_only=True)
class Prepared:
    config: Path
    recipe: str
    pairs: dict[str, int]  # in train, valid and, where there is one, test
    blank_pairs: int  # in train; they keep their lines, and training skips them
    vocab_size: int


@dataclass(kw_only=True)
class _Written:
    pairs: int
    blank_pairs: int
    characters: set[str]


def prepare_corpus(
    splits: Splits,
    out: Path,
    *,
    languages: tuple[str, str] = ("src", "tgt"),
    recipe: str | None = None,
    vocab_size: int | None = None,
    steps: int | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Prepared:
    """Write the splits, `spm.model`, `vocab.txt` and `train.yaml` into `out`: all of them, or none.

    `recipe` defaults to the one that suits the corpus's size. `steps` stretches its schedules, and
    `settings` are YAML keys that have the last word.
    """
    with sole_writer_in(out) as stage:
        check_destination(out, languages, splits.inputs, overwrite=overwrite)
        for leftover in (*out.glob(".preparing-*"), *out.glob(".unpacking-*")):  # of release 0.1, if killed
            shutil.rmtree(leftover)
        written = {
            split: _write_pairs(pairs, [stage / f"{split}.{language}" for language in languages])
            for split in _SPLITS
            if (pairs := getattr(splits, split)) is not None
        }
        for split, tally in written.items():
            if tally.pairs == tally.blank_pairs:
                raise UserError(f"the {split} set has no pair with text on both sides")

        train = written["train"]
        recipe = recipe or recipe_for_size(train.pairs)
        defaults = read_recipe(recipe)
        # A script with thousands of characters needs room for merges too.
        vocab_size = vocab_size or max(defaults["src_vocab_size"], 2 * len(train.characters))
        texts = [stage / f"train.{language}" for language in languages]
        train_subwords(texts, vocab_size, stage / _SUBWORDS)
        vocab_size = write_vocabulary(texts, stage / _SUBWORDS, stage / _VOCABULARY)

        changes = {"src_vocab_size": vocab_size, **(rescale(defaults, steps) if steps else {})}
        changes |= gpu_settings(settings or {})
        changes |= regularise(defaults, steps or defaults["train_steps"], train.pairs)
        with atomic_write(stage / _CONFIG) as file:
            file.write(render_config(recipe, out, languages, {**changes, **(settings or {})}))
        (out / _CONFIG).unlink(missing_ok=True)
        for name in _file_names(languages):  # the config comes last: it marks a whole folder
            if (stage / name).exists():
                (stage / name).replace(out / name)
            else:  # such as the test set of an earlier preparation
                (out / name).unlink(missing_ok=True)
    return Prepared(
        config=out / _CONFIG,
        recipe=recipe,
        pairs={split: tally.pairs for split, tally in written.items()},
        blank_pairs=train.blank_pairs,
        vocab_size=vocab_size,
    )


def check_destination(
    out: Path, languages: tuple[str, str], inputs: Sequence[Path] = (), *, overwrite: bool
) -> None:
    """A model is useless without the `spm.model` it was trained with, so nothing is replaced unasked."""
    existing = [out / name for name in _file_names(languages) if (out / name).exists()]
    for path in existing:
        if any(path.samefile(source) for source in inputs):
            raise UserError(f"{path} is one of the inputs; choose another folder for --out")
    if existing and not overwrite:
        raise UserError(f"{existing[-1]} exists; choose another folder for --out, or pass --overwrite")


def _file_names(languages: tuple[str, str]) -> list[str]:
    texts = [f"{split}.{language}" for split in _SPLITS for language in languages]
    return [*texts, _SUBWORDS, _VOCABULARY, _CONFIG]


def _write_pairs(pairs: Iterable[Pair], paths: Sequence[Path]) -> _Written:
    written = _Written(pairs=0, blank_pairs=0, characters=set())
    with atomic_write(paths[0]) as sources, atomic_write(paths[1]) as targets:
        for source, target in track(pairs, f"Writing {paths[0].stem}", unit="pairs"):
            sources.write(f"{source}\n")
            targets.write(f"{target}\n")
            written.pairs += 1
            written.blank_pairs += is_blank((source, target))
            written.characters.update(source, target)
    return written
