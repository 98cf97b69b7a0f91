"""`onmt-npmi average`."""

from pathlib import Path
from typing import Annotated

import typer

from onmt_npmi.errors import UserError


def command(
    out: Annotated[Path, typer.Option(help="The checkpoint to write.")],
    checkpoints: Annotated[list[Path] | None, typer.Argument(help="The checkpoints to average.")] = None,
    run: Annotated[Path | None, typer.Option(help="A run's folder, or its save_model prefix.")] = None,
    last: Annotated[int | None, typer.Option(min=1, help="Take the run's last N checkpoints.")] = None,
    best: Annotated[int | None, typer.Option(min=1, help="Take its best N by validation BLEU.")] = None,
) -> None:
    """Average checkpoints, with their language models."""
    count = last or best
    from_files = checkpoints and not (run or count)
    from_run = run and count and not (checkpoints or (last and best))
    if not (from_files or from_run):
        raise UserError("name the checkpoints, or give --run with either --last N or --best N")

    from onmt_npmi.checkpoints.average import write_average
    from onmt_npmi.checkpoints.run import Run

    if run and count:
        found = Run.find(run)
        if out.resolve() in {path.resolve() for path in found.checkpoints().values()}:
            raise UserError(f"{out}: the average would overwrite one of the run's checkpoints")
        checkpoints = found.last(count) if last else found.best(count)
        if len(checkpoints) < count:
            kind = "checkpoints" if last else "checkpoints with a validation BLEU"
            raise UserError(f"{run}: {count} {kind} were asked for, but it has {len(checkpoints)}")
    averaged = write_average(checkpoints or [], out)
    typer.echo(f"Wrote {out}, the mean of:")
    for entry in averaged:
        typer.echo(f"  {entry['file']}" + (f" ({entry['block']})" if entry["block"] else ""))
