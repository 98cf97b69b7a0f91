"""The public corpora, by name. Each has a recipe of the same name."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from onmt_npmi.datasets import multi30k
from onmt_npmi.datasets.downloads import Store
from onmt_npmi.datasets.prepare import Prepared, check_destination, prepare_corpus
from onmt_npmi.datasets.splits import Splits
from onmt_npmi.errors import UserError
from onmt_npmi.text.config import nearest_name


@dataclass(frozen=True, kw_only=True)
class PublicCorpus:
    read: Callable[[Store, tuple[str, str]], Splits]
    pairs: tuple[str, ...]  # the first is the default


CORPORA = {
    "multi30k": PublicCorpus(read=multi30k.read, pairs=multi30k.PAIRS),
}


def prepare_public(
    name: str,
    out: Path,
    *,
    folder: Path | None = None,
    pair: str | None = None,
    vocab_size: int | None = None,
    steps: int | None = None,
    overwrite: bool = False,
) -> Prepared:
    """Prepare a corpus from the published files in `folder`, or else download them into `out/downloads`."""
    if name not in CORPORA:
        nearest = nearest_name(name, [*CORPORA, "custom"])
        hint = f"did you mean '{nearest}'?" if nearest else f"choose custom, {', '.join(CORPORA)}"
        raise UserError(f"unknown corpus '{name}'; {hint}")
    corpus = CORPORA[name]
    pair = pair or corpus.pairs[0]
    if pair not in corpus.pairs:
        raise UserError(f"{name} has no pair '{pair}'; choose from {', '.join(corpus.pairs)}")
    source, target = pair.split("-")
    check_destination(out, (source, target), overwrite=overwrite)
    store = Store(folder=folder or out / "downloads", may_download=folder is None)
    return prepare_corpus(
        corpus.read(store, (source, target)),
        out,
        languages=(source, target),
        recipe=name,
        vocab_size=vocab_size,
        steps=steps,
        overwrite=overwrite,
    )
