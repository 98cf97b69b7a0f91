"""`onmt-npmi clean`."""

from pathlib import Path
from typing import Annotated

import typer

from onmt_npmi.cleaning.corpus import CorpusFiles, require_files
from onmt_npmi.cli.filter import Keep, Minimum
from onmt_npmi.cli.options import Columns, CorpusPath, Device, Encoding, LanguagePair
from onmt_npmi.cli.score import REQUIRED, Source, Target


def command(
    src: Source = None,
    tgt: Target = None,
    out: Annotated[Path, typer.Option(help="The folder for the scores, the cut and the report.")] = REQUIRED,
    encoder: Annotated[
        str | None,
        typer.Option(help="Add a multilingual encoder, by name or folder. Try sentence-transformers/LaBSE."),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="Add the scores of a `robust` or `npmi` checkpoint.")
    ] = None,
    languages: Annotated[
        str,
        typer.Option(help="Of the pairs of languages that are found, keep only these, such as cs-en,sk-en."),
    ] = "",
    keep_duplicates: Annotated[
        bool, typer.Option("--keep-duplicates", help="Do not reject repeats.")
    ] = False,
    keep: Keep = None,
    minimum: Minimum = None,
    restart: Annotated[bool, typer.Option("--restart", help="Discard an earlier run's scores.")] = False,
    device: Device = "auto",
    encoding: Encoding = "utf-8",
    corpus: CorpusPath = None,
    pair: LanguagePair = None,
    columns: Columns = None,
) -> None:
    """Find a corpus's bad pairs from the corpus alone, and set them aside. After a kill, the same command goes on."""
    files = CorpusFiles(source=src, target=tgt, corpus=corpus, pair=pair, columns=columns, encoding=encoding)
    from onmt_npmi.cleaning.cleaning_run import REPORT, Cleaning, clean_corpus

    cleaning = Cleaning(
        encoder=encoder,
        model=model,
        languages=tuple(languages.lower().replace(",", " ").split()),
        keep_duplicates=keep_duplicates,
        keep=keep,
        minimum=minimum,
        device=device,
        restart=restart,
    )
    require_files([model] if model else [])
    if filtered := clean_corpus(files.open(), out, cleaning):
        typer.echo(filtered.describe(out))
        typer.echo(f"Report: {out / REPORT}")
