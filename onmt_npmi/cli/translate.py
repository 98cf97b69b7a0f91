"""`onmt-npmi translate`."""

import logging
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Annotated

import typer
from tqdm import tqdm

from onmt_npmi.cleaning.corpus import require_output
from onmt_npmi.cli.options import Device, Encoding
from onmt_npmi.errors import UserError
from onmt_npmi.files import atomic_write
from onmt_npmi.text.lines import STANDARD_INPUT, count_lines, read_lines
from onmt_npmi.translation.decoding import Decoding

logger = logging.getLogger(__name__)

_STREAM = Path(STANDARD_INPUT)


def command(
    model: Annotated[Path, typer.Option(help="A checkpoint, or a folder from `onmt-npmi export`.")],
    src: Annotated[Path, typer.Option(help="Raw text, a sentence a line; - is standard input.")] = _STREAM,
    out: Annotated[Path, typer.Option(help="The file to write, in UTF-8; - is standard output.")] = _STREAM,
    beam_size: Annotated[int, typer.Option(min=1, help="1 is greedy search.")] = Decoding.beam_size,
    length_penalty: Annotated[
        float, typer.Option(min=0, help="Rank by log-probability / length ** this.")
    ] = Decoding.length_penalty,
    batch_size: Annotated[
        int, typer.Option(min=1, help="Sentences in a batch. With 1, each line is answered at once.")
    ] = Decoding.batch_size,
    max_length_ratio: Annotated[
        float, typer.Option(help="Allow this many tokens for each source token, and at least 10 more.")
    ] = Decoding.max_length_ratio,
    max_source_tokens: Annotated[
        int, typer.Option(min=1, help="Translate a longer line in parts.")
    ] = Decoding.max_source_tokens,
    scores: Annotated[
        Path | None, typer.Option(help="Also write each output's NPMI here, as `onmt-npmi score` would.")
    ] = None,
    rerank: Annotated[
        float, typer.Option(min=0, help="Choose from the beam by its score + this weight * NPMI.")
    ] = 0.0,
    device: Device = "auto",
    encoding: Encoding = "utf-8",
    consensus: Annotated[
        int,
        typer.Option(help="In place of a beam, draw so many samples, such as 32, and take the most typical."),
    ] = Decoding.consensus,
) -> None:
    """Translate raw text, one line for each line."""
    if not math.isfinite(rerank) or (rerank and beam_size == 1):
        raise UserError("--rerank takes a finite weight, and needs a --beam-size above 1 to choose from")
    if rerank and consensus:
        raise UserError("--rerank and --consensus are two ways to choose; give one")
    decoding = Decoding(
        consensus=consensus,
        beam_size=beam_size,
        n_best=beam_size if rerank else 1,
        length_penalty=length_penalty,
        batch_size=1 if src == _STREAM and sys.stdin.isatty() else batch_size,
        max_length_ratio=max_length_ratio,
        max_source_tokens=max_source_tokens,
    )
    source = Path("/dev/stdin") if src == _STREAM else src  # the shell may have put a file there
    inputs = [source, *(model.iterdir() if model.is_dir() else [model])]
    if not _is_stream(out):
        require_output(out, inputs)
    if scores:
        require_output(scores, inputs)
        if scores.resolve() == out.resolve():
            raise UserError(f"{out}: --scores and --out must be two files")
    # A pipe can be read only once. A file is checked whole first, so that a bad line costs no work.
    total = None if _is_stream(src) else count_lines(src, encoding)

    from onmt_npmi.models.model import Model
    from onmt_npmi.translation.translator import Translator

    with ExitStack() as stack:
        file = stack.enter_context(_open_output(out))  # first, so that a second writer is refused at once
        table = stack.enter_context(atomic_write(scores)) if scores else None
        loaded = Model(model, device)
        translator = Translator.load(loaded, decoding)
        on_screen = out == _STREAM and sys.stdout.isatty()
        bar = stack.enter_context(
            tqdm(desc="Translating", total=total, unit=" lines", delay=1, mininterval=1, disable=on_screen)
        )
        lines, cut_short = read_lines(src, encoding), 0
        if scores or rerank:
            from onmt_npmi.cleaning.reranking import best_translations
            from onmt_npmi.cleaning.scorer import PairScorer

            scorer = PairScorer.load(loaded)
            translations = best_translations(translator, scorer, lines, rerank, table, bar.update)
        else:
            translations = (beam[0] for beam in translator.translate_n_best(lines, bar.update))
        for translation in translations:
            file.write(f"{translation.text}\n".encode())
            file.flush()
            cut_short += not translation.finished
    if translator.split_lines:
        logger.warning("Lines translated in parts (see --max-source-tokens): %d", translator.split_lines)
    if cut_short:
        logger.warning("Translations cut short (see --max-length-ratio): %d", cut_short)


def _is_stream(path: Path) -> bool:
    return path == _STREAM or path.is_fifo() or path.is_char_device() or path.parent == Path("/dev")


@contextmanager
def _open_output(out: Path) -> Iterator[IO[bytes]]:
    if out == _STREAM:
        yield sys.stdout.buffer
    else:
        with out.open("ab") if _is_stream(out) else atomic_write(out, binary=True) as file:
            yield file
