"""Small corpora and tables on disk, and the commands that read them."""

import csv

from typer.testing import CliRunner

from onmt_npmi.cleaning.results import PairScore
from onmt_npmi.cleaning.table import format_header, format_row
from onmt_npmi.cli.main import app


def run(*arguments, stdin=None):
    result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def write_corpus(folder, pairs):
    """Returns the options that name the two files."""
    folder.mkdir(exist_ok=True)
    for side, name in enumerate(["corpus.de", "corpus.en"]):
        (folder / name).write_bytes("".join(f"{pair[side]}\n" for pair in pairs).encode())
    return ["--src", folder / "corpus.de", "--tgt", folder / "corpus.en"]


def write_scored(folder, qualities, pairs=None):
    """A corpus with made-up scores, where None is a blank pair. Returns the options that name its files."""
    pairs = pairs or [(f"Satz {line}", f"sentence {line}") for line in range(1, len(qualities) + 1)]
    options = write_corpus(folder, pairs)
    rows = [format_header(tokens=False)]
    for line, (pair, quality) in enumerate(zip(pairs, qualities, strict=True), start=1):
        values = {"reason": "blank"}
        if quality is not None:
            values = {"quality": quality, "npmi": -quality, "reason": "ok" if quality >= 0.5 else "copy"}
        rows.append(
            format_row(line, *pair, PairScore(**values, source_length=2, target_length=2), tokens=False)
        )
    (folder / "scores.tsv").write_text("".join(rows), encoding="utf-8")
    return ["--scores", folder / "scores.tsv", *options]


def read_table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def lines_of(path):
    return path.read_bytes().decode().split("\n")[:-1]
