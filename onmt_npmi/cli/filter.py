"""`onmt-npmi filter`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from onmt_npmi.cleaning.corpus import CorpusFiles, ScoredCorpus
from onmt_npmi.cleaning.doubts import table_warnings
from onmt_npmi.cli.options import Columns, CorpusPath, Encoding, LanguagePair
from onmt_npmi.cli.score import REQUIRED, Column, Scores, ScoresEncoding, Source, Target

Keep = Annotated[float | None, typer.Option(help="Keep this share of the pairs, such as 0.8.")]
Minimum = Annotated[float | None, typer.Option("--min", help="Keep pairs that score this or more.")]


def command(
    scores: Scores,
    src: Source = None,
    tgt: Target = None,
    out: Annotated[Path, typer.Option(help="The folder for the kept and the rejected pairs.")] = REQUIRED,
    keep: Keep = None,
    minimum: Minimum = None,
    by: Column = "quality",
    encoding: Encoding = "utf-8",
    scores_encoding: ScoresEncoding = "utf-8",
    corpus: CorpusPath = None,
    pair: LanguagePair = None,
    columns: Columns = None,
) -> None:
    """Keep a scored corpus's best pairs, and set the rest aside."""
    files = CorpusFiles(source=src, target=tgt, corpus=corpus, pair=pair, columns=columns, encoding=encoding)
    from onmt_npmi.cleaning.filtering import filter_corpus

    scored = ScoredCorpus.of(scores, files, column=by, table_encoding=scores_encoding)
    filtered = filter_corpus(scored, out, keep=keep, minimum=minimum)
    typer.echo(filtered.describe(out))
    for warning in table_warnings(scored):
        logging.getLogger(__name__).warning(warning)
