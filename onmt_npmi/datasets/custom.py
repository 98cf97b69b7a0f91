"""A user's own parallel files."""

import heapq
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from onmt_npmi.datasets.splits import Pair, Splits, is_blank
from onmt_npmi.errors import UserError
from onmt_npmi.text.lines import count_parallel, read_parallel

Files = tuple[Path, Path]  # source, target

MOST_HELD_OUT = 1_000
_STEMS = {"train": ["train"], "valid": ["valid", "val", "dev"], "test": ["test"]}


def read_splits(
    train: Files, valid: Files | None = None, test: Files | None = None, encoding: str = "utf-8"
) -> Splits:
    """Check every file, then stream them. Without `valid`, hold out a twentieth, at most 1,000 pairs."""
    given = [files for files in (train, valid, test) if files]
    inputs = tuple(path for files in given for path in files)
    for path in inputs:
        if str(path) == "-" or path.is_fifo():
            raise UserError(f"{path} is read more than once, so it must be a file, not a pipe")
    counts = [count_parallel(files, encoding) for files in given]
    held_out = {} if valid else _hold_out(train, counts[0], encoding)
    return Splits(
        train=(pair for index, pair in enumerate(_pairs(train, encoding)) if index not in held_out),
        valid=_pairs(valid, encoding) if valid else held_out.values(),
        test=_pairs(test, encoding) if test else None,
        inputs=inputs,
    )


def find_splits(folder: Path, languages: tuple[str, str]) -> dict[str, Files]:
    """The files `train.L`, `valid.L` (or `val`, `dev`) and `test.L` in `folder`, plain or gzipped."""
    found = {}
    for split, stems in _STEMS.items():
        source, target = (_first_file(folder, stems, language) for language in languages)
        if source and target:
            found[split] = source, target
        elif source or target or split == "train":
            present = ", ".join(sorted(path.name for path in folder.iterdir() if path.name.startswith(split)))
            raise UserError(
                f"{folder}: expected {split}.{languages[0]} and {split}.{languages[1]}, found "
                f"{present or 'neither'}. Name the suffixes with --pair, or the files with --src and --tgt"
            )
    return found


def _first_file(folder: Path, stems: list[str], language: str) -> Path | None:
    candidates = (folder / f"{stem}.{language}{suffix}" for stem in stems for suffix in ("", ".gz"))
    return next((path for path in candidates if path.exists()), None)


def _pairs(files: Files, encoding: str) -> Iterator[Pair]:
    return ((source, target) for source, target in read_parallel(files, encoding))


def _hold_out(files: Files, count: int, encoding: str) -> dict[int, Pair]:
    """A seeded sample by line index. It prefers sources that occur once: repeats leak into training."""
    wanted = min(MOST_HELD_OUT, max(1, count // 20))
    chance = random.Random(1)
    usable = ((index, pair) for index, pair in enumerate(_pairs(files, encoding)) if not is_blank(pair))
    candidates = heapq.nsmallest(10 * MOST_HELD_OUT, usable, key=lambda _: chance.random())
    if len(candidates) < 2:
        raise UserError(
            f"{files[0]} and {files[1]} have {len(candidates)} pairs with text on both sides: "
            "too few to hold out a validation set"
        )
    sources = {source for _, (source, _) in candidates}
    occurrences = Counter(source for source, _ in _pairs(files, encoding) if source in sources)
    candidates.sort(key=lambda candidate: occurrences[candidate[1][0]] > 1)
    return dict(sorted(candidates[: min(wanted, len(candidates) // 2)]))
