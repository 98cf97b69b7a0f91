"""What `clean` rejects in corpora that are small, clean, mostly bad or mixed: python -m benchmarks.crawl.stress DATA"""

import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from tabulate import tabulate

from benchmarks.crawl.corpora import write_corpus
from benchmarks.noise.generator import CLEAN, MIXTURES, LabelledPair, Row, add_noise
from onmt_npmi.cleaning.corpus_judge import CorpusJudge
from onmt_npmi.cleaning.sampling import draw_sample
from onmt_npmi.quality.verdict import CUT
from onmt_npmi.text.lines import read_parallel

_SIZE, _RARE = 10_000, 300


def cases(data: Path) -> Iterator[tuple[str, list[LabelledPair]]]:
    def rows(*names: str) -> list[Row]:
        lines = sorted(set(read_parallel([data / f"{name}.gz" for name in names])))
        return [Row(line[0], line[1], line[-1]) for line in random.Random(1).sample(lines, _SIZE)]

    def rare(rows: list[Row]) -> list[LabelledPair]:
        return [LabelledPair(row.source, row.target, "rare") for row in rows[:_RARE]]

    news = rows("paracrawl/general.es-en.es", "paracrawl/general.es-en.en")
    czech = rows("paracrawl/general.cs-en.cs", "paracrawl/general.cs-en.en")
    captions = rows("multi30k/train.de", "multi30k/train.en", "multi30k/train.cs")
    czech_captions = rows("multi30k/train.cs", "multi30k/train.en")
    guarani = rows("guarani/train.es", "guarani/train.gn", "guarani/train.es")

    for size in (100, 300, 1000, _SIZE):
        yield f"cs-en, {size:,} pairs", add_noise(czech[:size], {"misaligned": 0.1}, 1)
    for share in (0, 0.5, 0.8, 1):
        yield f"es-en, {share:.0%} misaligned", add_noise(news, {"misaligned": share}, 1)
    yield "de-en captions, `noisy`", add_noise(captions, MIXTURES["noisy"], 1)
    yield "es-en with 300 cs-en", add_noise(news, {}, 1) + rare(czech)
    yield "cs-en captions with 300 of news", add_noise(czech_captions, {}, 1) + rare(czech)
    yield "cs-en news with 300 captions", add_noise(czech, {}, 1) + rare(czech_captions)
    spanish = [row._replace(foreign=other.source) for row, other in zip(guarani, guarani[::-1], strict=True)]
    yield "es-gn", add_noise(spanish, {"misaligned": 0.02, "foreign_target": 0.02}, 1)


def main(
    data: Annotated[Path, typer.Argument(help="The folder with paracrawl/, multi30k/ and guarani/.")],
    work: Annotated[Path, typer.Option(help="For corpora.")] = Path("runs/crawl"),
) -> None:
    lines = []
    for name, labelled in cases(data):
        pairs, kinds = [each[:2] for each in labelled], np.array([each.kind for each in labelled])
        judge = CorpusJudge(draw_sample(write_corpus(pairs, work / "stress")))
        rejected = np.array([finding.quality < CUT for finding in judge.findings(pairs)])
        shares = {kind: f"{rejected[kinds == kind].mean():.1%}" for kind in sorted(Counter(kinds))}
        good = shares.pop(CLEAN, "")
        others = ", ".join(f"{kind} {share}" for kind, share in shares.items())
        lines.append([name, good, others, "; ".join(map(str, judge.groups)), "yes" * bool(judge.warnings)])
    typer.echo(
        tabulate(lines, ["Corpus", "Good pairs rejected", "Others rejected", "Groups", "Warns"], "github")
    )


if __name__ == "__main__":
    typer.run(main)
