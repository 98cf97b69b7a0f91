"""`onmt-npmi report`."""

from pathlib import Path
from typing import Annotated

import typer

from onmt_npmi.cleaning.corpus import ScoredCorpus, require_files, require_output
from onmt_npmi.cli.options import Device, Encoding
from onmt_npmi.cli.score import Column, Scores, ScoresEncoding, Source, Target
from onmt_npmi.translation.decoding import MAX_TOKENS


def command(
    scores: Scores,
    src: Source,
    tgt: Target,
    out: Annotated[Path, typer.Option(help="The HTML page to write.")],
    model: Annotated[
        Path | None, typer.Option(help="The checkpoint that scored them, to colour the examples' tokens.")
    ] = None,
    by: Column = "quality",
    device: Device = "auto",
    encoding: Encoding = "utf-8",
    scores_encoding: ScoresEncoding = "utf-8",
) -> None:
    """Write one page on a scored corpus: its distribution, what each cut keeps, and examples."""
    inputs = [scores, src, tgt, *([model] if model else [])]
    require_files(inputs)
    require_output(out, inputs)
    scored = ScoredCorpus.open(scores, src, tgt, column=by, encoding=encoding, table_encoding=scores_encoding)

    from onmt_npmi.cleaning.report import write_report

    rescore = None
    if model:
        from onmt_npmi.cleaning.scorer import PairScorer, Scoring

        rescore = PairScorer.load(model, device, Scoring(tokens=True, max_tokens=MAX_TOKENS)).score
    write_report(scored, out, rescore)
    typer.echo(f"Wrote {out}")
