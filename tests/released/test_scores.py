"""`scores/` holds a table of made-up scores and an unfinished one, as the first release wrote them."""

import math
import shutil
from pathlib import Path

from onmt_npmi.cleaning.corpus import Corpus, ScoredCorpus
from onmt_npmi.cleaning.results import PairScore, Scoring
from onmt_npmi.cleaning.scoring_run import _identify
from onmt_npmi.cleaning.table import format_header, format_row
from onmt_npmi.cleaning.unfinished import open_table

FROZEN = Path(__file__).with_name("scores")
CORPUS = Corpus.open(FROZEN / "corpus.de", FROZEN / "corpus.en")


def test_a_released_table_opens_and_fits_its_corpus():
    rows = [row for row, _, _ in ScoredCorpus(corpus=CORPUS, table=FROZEN / "scores.tsv").pairs()]
    assert [row[:3] for row in rows] == [(1, 0.98, "ok"), (2, 1.5e-7, "copy"), (3, -math.inf, "blank")]
    assert (rows[0].tokens, rows[0].token_npmi) == ('["▁A","▁dog","▁runs.","</s>"]', "[0.1,0.5,0.4,0.0]")


def test_a_released_unfinished_table_goes_on(tmp_path):
    shutil.copytree(FROZEN / "killed.tsv.unfinished", tmp_path / "killed.tsv.unfinished")
    identity = _identify(FROZEN / "model.txt", CORPUS, Scoring(tokens=True))
    blank = PairScore(reason="blank", source_length=0, target_length=1)
    with open_table(tmp_path / "killed.tsv", format_header(tokens=True), identity, restart=False) as table:
        assert table.rows == 2
        table.append([format_row(3, "", "Nothing.", blank, tokens=True)])
    assert [path.name for path in tmp_path.iterdir()] == ["killed.tsv"]
    assert (tmp_path / "killed.tsv").read_bytes() == (FROZEN / "scores.tsv").read_bytes()
