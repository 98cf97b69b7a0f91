"""`onmt-npmi report`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from onmt_npmi.cleaning.corpus import CorpusFiles, ScoredCorpus, require_files, require_output
from onmt_npmi.cleaning.doubts import table_warnings
from onmt_npmi.cli.options import Columns, CorpusPath, Device, Encoding, LanguagePair
from onmt_npmi.cli.score import REQUIRED, Column, Scores, ScoresEncoding, Source, Target
from onmt_npmi.translation.decoding import MAX_TOKENS


def command(
    scores: Scores,
    src: Source = None,
    tgt: Target = None,
    out: Annotated[Path, typer.Option(help="The HTML page to write.")] = REQUIRED,
    model: Annotated[
        Path | None, typer.Option(help="The checkpoint that scored them, to colour the examples' tokens.")
    ] = None,
    by: Column = "quality",
    device: Device = "auto",
    encoding: Encoding = "utf-8",
    scores_encoding: ScoresEncoding = "utf-8",
    corpus: CorpusPath = None,
    pair: LanguagePair = None,
    columns: Columns = None,
) -> None:
    """Write one page on a scored corpus: its distribution, what each cut keeps, and examples."""
    files = CorpusFiles(source=src, target=tgt, corpus=corpus, pair=pair, columns=columns, encoding=encoding)
    inputs = [scores, *files.paths, *([model] if model else [])]
    require_files(inputs)
    require_output(out, inputs)
    scored = ScoredCorpus.of(scores, files, column=by, table_encoding=scores_encoding)

    from onmt_npmi.cleaning.report import write_report

    rescore = None
    if model:
        from onmt_npmi.cleaning.scorer import PairScorer, Scoring

        rescore = PairScorer.load(model, device, Scoring(tokens=True, max_tokens=MAX_TOKENS)).score
    warnings = table_warnings(scored)
    write_report(scored, out, rescore, warnings=warnings)
    typer.echo(f"Wrote {out}")
    for warning in warnings:
        logging.getLogger(__name__).warning(warning)
