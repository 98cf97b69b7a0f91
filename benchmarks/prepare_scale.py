"""The time and peak memory of `prepare custom`: python -m benchmarks.prepare_scale SOURCE TARGET --pairs 1000000"""

import resource
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.crawl.scale import write_large
from onmt_npmi.text.lines import read_parallel


def main(
    files: Annotated[
        tuple[Path, Path], typer.Argument(help="A small corpus, to be varied into a large one.")
    ],
    pairs: int = 1_000_000,
    work: Annotated[Path, typer.Option(help="For the corpus and the outputs.")] = Path("runs/prepare"),
) -> None:
    work.mkdir(parents=True, exist_ok=True)
    paths = [work / "large.src", work / "large.tgt"]
    write_large(list(read_parallel(files)), pairs, paths)
    options = ["--src", paths[0], "--tgt", paths[1], "--out", work / "large", "--overwrite"]
    subprocess.run([sys.executable, "-m", "onmt_npmi", "prepare", "custom", *options], check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    typer.echo(
        f"{pairs:,} pairs of {sum(path.stat().st_size for path in paths) / pairs:.0f} bytes: "
        f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, peak {usage.ru_maxrss / 1024:,.0f} MiB"
    )


if __name__ == "__main__":
    typer.run(main)
