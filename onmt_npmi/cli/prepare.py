"""`onmt-npmi prepare`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from onmt_npmi.cli.options import Encoding
from onmt_npmi.errors import UserError


def command(
    name: Annotated[
        str,
        typer.Argument(metavar="NAME", help="custom, multi30k, iwslt14-de-en, wmt14-en-de or wmt16-en-ro."),
    ],
    out: Annotated[Path, typer.Option(help="Folder for the text, spm.model, vocab.txt and train.yaml.")],
    folder: Annotated[
        Path | None,
        typer.Option(
            "--from",
            help="Folder with the published files, in place of a download; for custom, with train.*.",
        ),
    ] = None,
    pair: Annotated[
        str | None,
        typer.Option(help="Direction, such as en-cs; for custom, the suffixes of the files in --from."),
    ] = None,
    src: Annotated[Path | None, typer.Option(help="custom: source side of the training set.")] = None,
    tgt: Annotated[Path | None, typer.Option(help="custom: its target side.")] = None,
    valid_src: Annotated[
        Path | None, typer.Option(help="custom: validation source. Default: held out.")
    ] = None,
    valid_tgt: Annotated[Path | None, typer.Option(help="custom: validation target.")] = None,
    test_src: Annotated[Path | None, typer.Option(help="custom: test source.")] = None,
    test_tgt: Annotated[Path | None, typer.Option(help="custom: test target.")] = None,
    vocab_size: Annotated[int | None, typer.Option(min=8, help="BPE pieces. Default: the recipe's.")] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Training steps; the recipe's schedules stretch to fit.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier preparation.")] = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Turn a public corpus, or your own parallel files, into a folder that is ready to train on."""
    from onmt_npmi.datasets.custom import find_splits, read_splits
    from onmt_npmi.datasets.prepare import prepare_corpus
    from onmt_npmi.datasets.public import prepare_public

    files = {
        **_both_or_none("train", src, tgt),
        **_both_or_none("valid", valid_src, valid_tgt),
        **_both_or_none("test", test_src, test_tgt),
    }
    if name == "custom":
        if folder:
            files = {**find_splits(folder, _suffixes(pair)), **files}
        if "train" not in files:
            raise UserError("name your training files with --src and --tgt, or their folder with --from")
        splits = read_splits(files["train"], files.get("valid"), files.get("test"), encoding)
        prepared = prepare_corpus(splits, out, vocab_size=vocab_size, steps=steps, overwrite=overwrite)
    elif files or encoding != "utf-8":
        raise UserError("--src, --tgt, their kin and --encoding are for `prepare custom` only")
    else:
        prepared = prepare_public(
            name, out, folder=folder, pair=pair, vocab_size=vocab_size, steps=steps, overwrite=overwrite
        )

    print("Pairs:", ", ".join(f"{count:,} {split}" for split, count in prepared.pairs.items()))
    if name == "custom" and "valid" not in files:
        print("The validation pairs were held out from the training files.")
    if prepared.blank_pairs:
        print(f"Training pairs with a blank side, which training will skip: {prepared.blank_pairs:,}")
    print(f"Vocabulary: {prepared.vocab_size:,} joint BPE pieces\nRecipe: {prepared.recipe}")
    print(f"Next: onmt_train -config {shlex.quote(str(prepared.config))}")


def _both_or_none(split: str, source: Path | None, target: Path | None) -> dict[str, tuple[Path, Path]]:
    if bool(source) != bool(target):
        prefix = "--" if split == "train" else f"--{split}-"
        raise UserError(f"{prefix}src and {prefix}tgt go together")
    return {split: (source, target)} if source and target else {}


def _suffixes(pair: str | None) -> tuple[str, str]:
    source, _, target = (pair or "src-tgt").partition("-")
    if not source or not target or source == target:
        raise UserError(f"--pair takes two suffixes, such as de-en, not '{pair}'")
    return source, target
