"""`onmt-npmi score`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from onmt_npmi.cleaning.corpus import CorpusFiles, require_files, require_output
from onmt_npmi.cleaning.results import Scoring
from onmt_npmi.cli.options import Columns, CorpusPath, Device, Encoding, LanguagePair

REQUIRED: Any = ...  # typer's mark, for an option that comes after optional ones
Source = Annotated[Path | None, typer.Option(help="Raw source text, a sentence a line; plain or compressed.")]
Target = Annotated[Path | None, typer.Option(help="Its target text, line for line.")]
# For the commands that read the table.
Scores = Annotated[
    Path, typer.Option(help="The table that `onmt-npmi score` or `clean` wrote for these files.")
]
ScoresEncoding = Annotated[str, typer.Option(help="Encoding of the table, if a spreadsheet changed it.")]
Column = Annotated[str, typer.Option(help="The column to judge by, such as npmi. Higher is better.")]


def command(
    model: Annotated[
        Path, typer.Option(help="A checkpoint with both language models, or an average of such.")
    ],
    src: Source = None,
    tgt: Target = None,
    out: Annotated[Path, typer.Option(help="The table to write, as TSV.")] = REQUIRED,
    tokens: Annotated[bool, typer.Option("--tokens", help="Add each target token's NPMI.")] = False,
    max_tokens: Annotated[
        int, typer.Option(min=1, help="Flag a pair with a longer side as too_long, and do not score it.")
    ] = Scoring.max_tokens,
    batch_tokens: Annotated[
        int, typer.Option(min=1, help="Tokens in a batch. Lower it if memory runs out.")
    ] = Scoring.batch_tokens,
    restart: Annotated[bool, typer.Option("--restart", help="Discard an unfinished run's rows.")] = False,
    device: Device = "auto",
    encoding: Encoding = "utf-8",
    corpus: CorpusPath = None,
    pair: LanguagePair = None,
    columns: Columns = None,
) -> None:
    """Score each pair of a parallel corpus. After a kill, the same command goes on."""
    files = CorpusFiles(source=src, target=tgt, corpus=corpus, pair=pair, columns=columns, encoding=encoding)
    scoring = Scoring(max_tokens=max_tokens, batch_tokens=batch_tokens, tokens=tokens)
    require_files([model, *files.paths])
    require_output(out, [model, *files.paths])
    opened = files.open()

    from onmt_npmi.cleaning.scoring_run import score_corpus

    score_corpus(model, opened, out, scoring, device=device, restart=restart)
