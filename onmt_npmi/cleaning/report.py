"""A scored corpus as one self-contained page, whose size does not grow with the corpus."""

import json
import shlex
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import regex

from onmt_npmi.charts import ACCENT, chart_address, chart_style, new_chart
from onmt_npmi.cleaning import glossary
from onmt_npmi.cleaning.corpus import ScoredCorpus
from onmt_npmi.cleaning.results import OK, PairScore
from onmt_npmi.cleaning.survey import SAMPLED_SCORES, Example, Survey, survey_corpus
from onmt_npmi.cleaning.table import UNMATCHED, unmatched_words
from onmt_npmi.errors import UserError
from onmt_npmi.files import atomic_write
from onmt_npmi.pages import render_page
from onmt_npmi.text.scripts import SPACED_LETTER
from onmt_npmi.text.sheets import Sheet

# `PairScorer.score`, with token scores and a `max_tokens` no lower than the table's.
# A report without it needs no torch.
Rescore = Callable[[Iterable[tuple[str, str]]], Iterator[PairScore]]
TokenScores = tuple[Sequence[str], Sequence[float]]

_MAX_TOKENS, _MAX_TOKEN_LENGTH = 120, 40  # that an example shows
_MAX_CHARACTERS = 600
_WORD_START = "\N{LOWER ONE EIGHTH BLOCK}"  # SentencePiece's


class Token(NamedTuple):
    gap: str  # what parts it from the token before
    text: str
    npmi: float


def write_report(
    scored: ScoredCorpus,
    page: Path,
    rescore: Rescore | None = None,
    note: str = "",
    *,
    warnings: Sequence[str] = (),
) -> None:
    with atomic_write(page) as file:  # first, so that a second writer is refused before any work
        file.write(_render(scored, page, rescore, note, warnings))


def _render(
    scored: ScoredCorpus, page: Path, rescore: Rescore | None, note: str, warnings: Sequence[str]
) -> str:
    survey = survey_corpus(scored)
    examples = [example for example in survey.examples() if example[0].scored]
    notes = [note] if note else []
    header = Sheet(scored.table, ["line", scored.column], scored.table_encoding, "keep").header
    found: list[TokenScores]
    if rescore:
        scores = list(rescore((source, target) for _, source, target in examples))
        found = [(score.tokens, score.token_npmi) for score in scores]
        if any(
            _differs(scored.column, example, score) for example, score in zip(examples, scores, strict=True)
        ):
            notes.append("The tokens are coloured by a model that gives other scores than the table's.")
    else:
        found = [_stored_tokens(scored.table, example) for example in examples]
        if examples and not any(tokens for tokens, _ in found) and UNMATCHED not in header:
            notes.append("To colour each target token by its NPMI, add --model, or score with --tokens.")
    return render_page(
        "cleaning/report.html.j2",
        scored=scored,
        survey=survey,
        notes=notes,
        warnings=warnings,
        histogram=_histogram(survey, scored.column) if any(survey.bars) else None,
        tokens={row.line: _readable(*each) for (row, _, _), each in zip(examples, found, strict=True)},
        marked={row.line: list(map(_marked, pair, unmatched_words(row))) for row, *pair in examples},
        sampled=SAMPLED_SCORES,
        ok=OK,
        glossary=glossary,
        scores={name: meaning for name, meaning in glossary.SCORES.items() if name in header},
        command=_filter_command(scored, page.parent / f"{scored.table.stem}-filtered"),
    )


def _filter_command(scored: ScoredCorpus, out: Path) -> list[str]:
    """In parts that a line should not break. Paths are absolute, so it runs from any folder. The cut is last."""
    options = {
        "--scores": str(scored.table.absolute()),
        **scored.corpus.options,
        "--out": str(out.absolute()),
    }
    for option, value, default in (
        ("--encoding", scored.corpus.encoding, "utf-8"),
        ("--scores-encoding", scored.table_encoding, "utf-8"),
        ("--by", scored.column, "quality"),
    ):
        if value != default:
            options[option] = value
    options |= {"--min": "0.5"} if scored.column == "quality" else {"--keep": "0.9"}
    return ["onmt-npmi filter", *map(shlex.join, options.items())]


def _differs(column: str, example: Example, score: PairScore) -> bool:
    row = example[0]
    return abs(getattr(score, column, row.score) - row.score) > 0.01


def _stored_tokens(table: Path, example: Example) -> TokenScores:
    row = example[0]
    if not (row.tokens and row.token_npmi):
        return (), ()
    try:
        tokens, values = list(map(str, json.loads(row.tokens))), list(map(float, json.loads(row.token_npmi)))
        if len(tokens) == len(values):
            return tokens, values
    except (ValueError, TypeError):
        pass
    raise UserError(f"{table}: the token scores of the pair on line {row.line} are damaged; add --model")


def _readable(tokens: Sequence[str], values: Sequence[float]) -> list[Token]:
    """SentencePiece's pieces join into words again. Other tokens stand apart, with their joiners."""
    pieces = any(token.startswith(_WORD_START) for token in tokens)
    shown = []
    for place, (token, npmi) in enumerate(zip(tokens[:_MAX_TOKENS], values, strict=False), start=1):
        apart = not pieces or token.startswith(_WORD_START) or place == len(tokens)
        shown.append(Token(" " * apart, token.removeprefix(_WORD_START)[:_MAX_TOKEN_LENGTH], npmi))
    return shown


def _marked(text: str, words: Sequence[str]) -> list[str]:
    """The start of a text, cut so that every second piece is one of the words. Empty if there are none."""
    if not words:
        return []
    text = unicodedata.normalize("NFC", text[:_MAX_CHARACTERS]) + "…" * (len(text) > _MAX_CHARACTERS)
    # A word is a whole run of letters or of digits, in a script that has spaces.
    edge = rf"(?:(?<!{SPACED_LETTER})|(?!{SPACED_LETTER}))(?:(?<!\d)|(?!\d))"
    return regex.split(rf"{edge}(\L<words>){edge}", text, words=set(words), flags=regex.V1)


def _histogram(survey: Survey, column: str) -> str:
    """The scale is logarithmic, since the tail is what matters."""
    with chart_style():
        axes = new_chart(height=2.5)
        axes.set(xlabel=column, ylabel="pairs (log scale)", xticks=survey.band_edges[::2])
        axes.set(yscale="log", ylim=(0.7, max(1.5 * max(survey.bars), 12)))
        width = survey.edges[1] - survey.edges[0]
        axes.bar(survey.edges[:-1], survey.bars, 0.85 * width, align="edge", color=ACCENT)
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()
        axes.grid(axis="y")
        return chart_address(axes)
