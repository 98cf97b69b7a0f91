"""A judge that cannot judge says so: the advice, and what a table alone shows of its judge."""

from collections import Counter

from onmt_npmi.cleaning.corpus import ScoredCorpus
from onmt_npmi.cleaning.table import CANNOT_JUDGE, read_columns
from onmt_npmi.text.sheets import plain_number

LEAST_PAIRS = 20  # fewer say nothing of a model
_SHIFTED = "check that the two files pair line by line"
WEAK_MODEL = (
    "Misaligned pairs will pass. Train for longer, or use `onmt-npmi clean` without a model; "
    f"if the model is good, {_SHIFTED}."
)
WEAK_CORPUS = (
    "Either there are too few pairs to learn from, so misaligned ones will pass: add more text, or --encoder. "
    f"Or most of them are misaligned: {_SHIFTED}."
)

# A shuffled pair's NPMI is near 0. Unless a quarter of a corpus is clear of that, `quality` lets such pairs pass.
_CLEAR_NPMI, _LEAST_CLEAR_SHARE = 0.1, 0.25


def table_warnings(scored: ScoredCorpus) -> list[str]:
    """`clean` notes the result of its test in the table. A model's is read from its NPMI."""
    marks = read_columns(scored.table, ["warning"], scored.table_encoding)
    if marked := sum(mark == CANNOT_JUDGE for (mark,) in marks):
        return [
            f"For {marked:,} pairs, these scores cannot tell the corpus from a shuffled copy. {WEAK_CORPUS}"
        ]
    rows = read_columns(scored.table, ["npmi", "cbmi"], scored.table_encoding)
    clear = Counter(npmi >= _CLEAR_NPMI for cell, _ in rows if (npmi := plain_number(cell)) is not None)
    if clear.total() >= LEAST_PAIRS and clear[True] < _LEAST_CLEAR_SHARE * clear.total():
        return [
            f"These scores can hardly tell the corpus from a shuffled copy: only {clear[True]:,} of "
            f"{clear.total():,} pairs have an NPMI of {_CLEAR_NPMI} or more. {WEAK_MODEL}"
        ]
    return []
