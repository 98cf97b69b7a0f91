"""Multi30k with noise in its training set. As a user's would be, its subwords are learned from the noise."""

from pathlib import Path

from benchmarks.noise.generator import CLEAN, KINDS, MIXTURES, LabelledPair, Row, add_noise
from onmt_npmi.datasets import multi30k
from onmt_npmi.datasets.downloads import Store
from onmt_npmi.datasets.prepare import prepare_corpus
from onmt_npmi.datasets.splits import Splits
from onmt_npmi.text.lines import read_parallel

LABELS = "labels.txt"
_LANGUAGES = {"de", "en", "cs"}


def read_rows(store: Store, pair: str, split: str) -> list[Row]:
    """The language that the pair leaves out is the foreign one."""
    languages = pair.split("-")
    languages += _LANGUAGES - set(languages)
    paths = [store.fetch(multi30k.DOWNLOADS[f"{split}.{language}.gz"]) for language in languages]
    return [Row(*texts) for texts in read_parallel(paths)]


def write_corpus(store: Store, pair: str, mixture: str, out: Path, *, seed: int, steps: int | None) -> None:
    if (out / LABELS).exists():
        return
    train = add_noise(read_rows(store, pair, "train"), MIXTURES[mixture], seed)
    valid, test = (
        [row[:2] for row in read_rows(store, pair, split)] for split in ("val", "test_2016_flickr")
    )
    splits = Splits(train=[each[:2] for each in train], valid=valid, test=test)
    prepare_corpus(splits, out, recipe="multi30k", steps=steps, overwrite=True)
    (out / LABELS).write_text("".join(f"{each.kind}\n" for each in train), encoding="utf-8")


def training_pairs(corpus: Path) -> list[LabelledPair]:
    return [
        LabelledPair(*row)
        for row in read_parallel([corpus / name for name in ("train.src", "train.tgt", LABELS)])
    ]


def unseen_pairs(store: Store, pair: str, seed: int) -> list[LabelledPair]:
    """The validation set as it is, and once more for each kind of noise."""
    rows = read_rows(store, pair, "val")
    return [each for kind in (CLEAN, *KINDS) for each in add_noise(rows, {kind: 1.0}, seed)]
