"""A joint SentencePiece BPE model, and the vocabulary file that goes with it."""

import random
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import sentencepiece

from onmt_npmi.errors import UserError
from onmt_npmi.files import atomic_write
from onmt_npmi.progress import track
from onmt_npmi.text.lines import read_lines

SAMPLE_BYTES = 200_000_000  # SentencePiece holds what it learns from in memory
_LONGEST_LINE = 1_000  # characters; its BPE trainer aborts the process on a very long word
_LINES_AT_ONCE = 2_000


def train_subwords(texts: Sequence[Path], size: int, model: Path) -> None:
    """Learn `size` pieces, special tokens included, or as many as a small corpus allows."""
    with atomic_write(model, binary=True) as file:
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=_sample(texts),
                model_writer=file,
                model_type="bpe",
                vocab_size=size,
                hard_vocab_limit=False,
                character_coverage=1.0,
                # OpenNMT-py's four special tokens, so that its vocabulary has the same size and no more.
                unk_id=0,
                pad_id=1,
                bos_id=2,
                eos_id=3,
                pad_piece="<blank>",
                minloglevel=2,
            )
        except RuntimeError as error:
            needed = re.search(r"required_chars\. \d+ vs (\d+)", str(error))
            if needed:
                raise UserError(
                    f"--vocab-size must be {needed[1]} or more, to hold every character of the corpus"
                ) from None
            raise UserError(
                f"SentencePiece could not learn {size:,} pieces from the corpus: {error}"
            ) from None


def write_vocabulary(texts: Sequence[Path], model: Path, vocabulary: Path) -> int:
    """Write `piece TAB count`, the most frequent first, and return the model's size.

    Pieces that the training text never uses stay, with count 0: other text may be cut into them.
    """
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.read_bytes())
    counts = np.zeros(len(pieces), dtype=np.int64)
    lines = track((line for path in texts for line in read_lines(path)), "Counting pieces")
    while chunk := list(islice(lines, _LINES_AT_ONCE)):
        ids = np.fromiter((piece for line in pieces.encode(chunk) for piece in line), dtype=np.int64)
        counts += np.bincount(ids, minlength=len(pieces))
    with atomic_write(vocabulary) as file:
        for index in np.argsort(-counts, kind="stable").tolist():
            piece = pieces.id_to_piece(index)
            special = pieces.is_control(index) or pieces.is_unknown(index)
            if not special and piece.split() == [piece]:  # OpenNMT-py splits each line at any white space
                file.write(f"{piece}\t{counts[index]}\n")
    return len(pieces)


def _sample(texts: Sequence[Path]) -> Iterator[str]:
    share = SAMPLE_BYTES / sum(path.stat().st_size for path in texts)
    chance = random.Random(1)
    for path in texts:
        yield from (line[:_LONGEST_LINE] for line in read_lines(path) if chance.random() < share)
