"""`onmt-npmi filter`."""

from pathlib import Path
from typing import Annotated

import typer

from onmt_npmi.cleaning.corpus import ScoredCorpus
from onmt_npmi.cli.options import Encoding
from onmt_npmi.cli.score import Column, Scores, ScoresEncoding, Source, Target


def command(
    scores: Scores,
    src: Source,
    tgt: Target,
    out: Annotated[Path, typer.Option(help="The folder for the kept and the rejected pairs.")],
    keep: Annotated[float | None, typer.Option(help="Keep this share of the pairs, such as 0.8.")] = None,
    minimum: Annotated[
        float | None, typer.Option("--min", help="Keep pairs that score this or more.")
    ] = None,
    by: Column = "quality",
    encoding: Encoding = "utf-8",
    scores_encoding: ScoresEncoding = "utf-8",
) -> None:
    """Keep a scored corpus's best pairs, and set the rest aside."""
    from onmt_npmi.cleaning.filtering import filter_corpus

    scored = ScoredCorpus.open(scores, src, tgt, column=by, encoding=encoding, table_encoding=scores_encoding)
    filtered = filter_corpus(scored, out, keep=keep, minimum=minimum)
    summary = f"Kept {filtered.kept:,} of {filtered.pairs:,} pairs"
    if filtered.lowest_kept is not None:
        summary += f" ({filtered.kept / filtered.pairs:.1%}), with {by} {filtered.lowest_kept:g} or more"
    typer.echo(f"{summary}: {out / 'kept.src'}, {out / 'kept.tgt'}")
    typer.echo(f"Rejected {filtered.pairs - filtered.kept:,}: {out / 'rejected.tsv'}")
    for reason, count in filtered.rejected_by_reason.items():
        typer.echo(f"{count:>12,}  {reason}")
