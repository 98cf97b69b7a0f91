"""Time and peak memory on a large corpus: python -m benchmarks.crawl.scale DATA --pairs 1000000"""

import random
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.crawl.corpora import TUNING, Crawl


def write_large(pairs: list[tuple[str, str]], size: int, paths: list[Path]) -> None:
    """Real pairs, each with a word of another on either side, so that hardly any two are the same."""
    chance = random.Random(1)
    with paths[0].open("w", encoding="utf-8") as sources, paths[1].open("w", encoding="utf-8") as targets:
        for _ in range(size):
            for file, text, other in zip((sources, targets), *chance.choices(pairs, k=2), strict=True):
                file.write(f"{other.partition(' ')[0]} {text}\n")


def main(
    data: Annotated[Path, typer.Argument(help="The folder with labelled.* and general.*")],
    pairs: int = 1_000_000,
    longest: Annotated[int, typer.Option(help="Use only pairs of up to so many characters.")] = 10**6,
    prepare: Annotated[bool, typer.Option(help="Run `prepare custom` in place of `clean`.")] = False,
    work: Annotated[Path, typer.Option(help="For the corpus and the outputs.")] = Path("runs/crawl"),
) -> None:
    work.mkdir(parents=True, exist_ok=True)
    paths = [work / "large.src", work / "large.tgt"]
    real = [pair for pair in Crawl.read(data, TUNING[0]).pairs if sum(map(len, pair)) <= longest]
    write_large(real, pairs, paths)
    options = ["--src", paths[0], "--tgt", paths[1], "--out", work / "large"]
    command = ["prepare", "custom", "--overwrite"] if prepare else ["clean", "--restart"]
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "onmt_npmi", *command, *options], check=True)
    seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    typer.echo(
        f"{pairs:,} pairs of {sum(path.stat().st_size for path in paths) / pairs:.0f} bytes in {seconds:.0f} s "
        f"({usage.ru_utime + usage.ru_stime:.0f} s of CPU): {pairs / seconds:,.0f} a second, "
        f"peak {usage.ru_maxrss / 1024:,.0f} MiB"
    )


if __name__ == "__main__":
    typer.run(main)
