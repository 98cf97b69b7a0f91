import random
import sys
from collections import defaultdict
from functools import cache
from itertools import cycle
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from benchmarks.crawl.corpora import BAD, GOOD, Crawl
from onmt_npmi.cleaning.corpus_judge import CorpusJudge
from onmt_npmi.cleaning.results import PairScore
from onmt_npmi.datasets.demo import generate_demo_corpus
from onmt_npmi.errors import UserError
from onmt_npmi.evaluation.encoder import Encoder
from onmt_npmi.quality.checks import REASONS, name_reasons
from onmt_npmi.quality.separation import auroc
from tests.cleaning.corpora import read_table, run, write_corpus, write_scored
from tests.objectives.toy_languages import World
from tests.toy_encoder import ToyEncoder

# The first letter, how many there are, how many make a word, and what stands between words.
SCRIPTS = {
    "Chinese": (0x4E00, 900, 2, ""),
    "Thai": (0x0E01, 40, 5, ""),
    "Korean": (0xAC00, 900, 3, " "),
    "Arabic": (0x0627, 20, 5, " "),
    "Devanagari": (0x0915, 35, 5, " "),
}


@cache
def toy():
    world = World()
    return world, world.pairs(1200, {"misaligned": 0.1, "half_length": 0.05})


def in_script(name, pairs):
    first, letters, length, space = SCRIPTS[name]
    chance = random.Random(1)
    spelt = {
        word: "".join(chr(first + chance.randrange(letters)) for _ in range(length))
        for word in toy()[0].target
    }
    return [(x.capitalize(), space.join(map(spelt.get, y.split()))) for x, y, _ in pairs]


def judge(pairs, **options):
    findings = CorpusJudge(random.Random(1).sample(pairs, len(pairs)), **options).findings(pairs)
    return np.array([each.quality for each in findings]), findings


@pytest.mark.parametrize("script", SCRIPTS)
def test_scripts_without_spaces_or_capitals(script):
    quality, findings = judge(in_script(script, toy()[1]))
    kinds = np.array([pair.kind for pair in toy()[1]])
    assert len({each.group for each in findings}) == 1
    assert (quality[kinds == "clean"] < 0.5).mean() < 0.03
    assert (quality[kinds == "misaligned"] < 0.5).mean() > 0.9
    assert auroc(quality[kinds == "clean"], quality[kinds == "half_length"]) > 0.97


@cache
def rare_and_german():
    german = generate_demo_corpus(train=2000, misaligned_share=0).splits.train
    english = dict(
        zip(toy()[0].source, cycle(sorted({word for _, y in german for word in y.lower().split()})))
    )
    rare = [
        (y, " ".join(map(english.get, x.lower().split()))) for x, y in in_script("Korean", toy()[1][:200])
    ]
    return rare, german


def test_a_rare_pair_of_languages_is_a_group_unless_it_is_unwanted():
    rare, german = rare_and_german()
    clean = np.array([pair.kind == "clean" for pair in toy()[1][:200]])
    quality, findings = judge(rare + german)
    assert {each.group for each in findings[:200]} == {"ko-en"}
    assert {each.group for each in findings[200:]} == {"de-en"}
    assert (quality[:200][clean] < 0.5).mean() < 0.05
    quality, findings = judge(rare + german, languages=["de-en"])
    assert {each.reason for each in findings[:200]} == {"source_language"}
    assert (quality[200:] < 0.5).mean() < 0.02
    with pytest.raises(UserError, match="has de-en, ko-en, but too little of fr-en"):
        judge(rare + german, languages=["fr-en"])


def test_swapped_sides_are_no_group():
    pairs = generate_demo_corpus(train=1000, misaligned_share=0).splits.train
    quality, _ = judge([(y, x) for x, y in pairs[:150]] + pairs[150:])
    assert (quality[:150] < 0.5).mean() > 0.95


def test_an_unrelated_target_in_the_language_of_the_sources_is_named_for_that():
    signals = defaultdict(lambda: np.zeros(3))
    signals |= {"target_foreign": np.array([2, 2, 0]), "target_crossed": np.array([3, 0, 3])}
    reasons = name_reasons(np.full(3, REASONS.index("misaligned")), signals)
    assert reasons.tolist() == ["target_language", "misaligned", "misaligned"]


def test_an_encoder_adds_to_a_small_corpus_and_reads_each_text_once():
    world = World()
    labelled = world.pairs(20, {"misaligned": 0.25})
    pairs, clean = [pair[:2] for pair in labelled], np.array([pair.kind == "clean" for pair in labelled])
    model = ToyEncoder(toy()[0].translation)
    quality, _ = judge(pairs, encoder=Encoder(model))
    assert (quality[~clean] < judge(pairs)[0][~clean]).all()
    assert np.median(quality[clean]) > 0.5 > np.median(quality[~clean])
    assert sorted(model.encoded) == sorted({text for pair in pairs for text in pair})


def test_one_swapped_word_shows_in_the_worst_token_and_hardly_in_the_sentence():
    x, y, _ = next(pair for pair in toy()[1] if pair.kind == "clean")
    (_, same), (sentence, swapped) = Encoder(ToyEncoder(toy()[0].translation)).compare(
        [(x, y), (f"{x} Smith", f"{y} Jones")]
    )
    assert (same, sentence > 0.85, swapped < 0.5) == (pytest.approx(1, abs=0.01), True, True)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(UserError, match=r"pip install .*encoder"):
        Encoder.load("any", torch.device("cpu"))


def scorer_that(quality_of):
    def score(pairs):
        for quality in map(quality_of, pairs):
            reason = "ok" if quality >= 0.5 else "omission"
            yield PairScore(quality=quality, reason=reason, source_length=1, target_length=1)

    return SimpleNamespace(score=score)


def test_a_model_adds_its_faults_and_takes_none_away():
    pairs = [pair[:2] for pair in toy()[1]]
    plain, _ = judge(pairs)
    subtle, known = pairs[plain.argmax()], set(pairs)
    quality, findings = judge(
        pairs, scorer=scorer_that(lambda p: 0.999 if p in known and p != subtle else 0.01)
    )
    assert findings[plain.argmax()][:2] == (pytest.approx(0.01), "omission")
    assert np.delete(quality, plain.argmax()) == pytest.approx(
        np.delete(plain, plain.argmax()).clip(max=0.999)
    )


def test_a_model_has_no_part_in_a_group_that_it_does_not_know():
    rare, german = rare_and_german()
    pairs = german[:600] + rare  # the model's own languages come first in the sample
    qualities = dict.fromkeys(german[1:], 0.999) | dict.fromkeys(rare, 1e-3)
    with_model = CorpusJudge(pairs, scorer=scorer_that(lambda pair: qualities.get(pair, 1e-4)))
    assert with_model.findings(german[:1])[0].quality < 0.5
    plain = CorpusJudge(pairs).findings(rare)
    assert [each[:2] for each in with_model.findings(rare)] == [each[:2] for each in plain]
    (warning,) = with_model.warnings
    assert warning.startswith("For ko-en, --model rejects most")


def test_a_model_that_cannot_judge_has_no_part():
    pairs = [pair[:2] for pair in toy()[1][:400]]
    blind = CorpusJudge(pairs, scorer=scorer_that(lambda pair: 0.3))
    assert [each[:2] for each in blind.findings(pairs)] == [
        each[:2] for each in CorpusJudge(pairs).findings(pairs)
    ]
    assert "--model cannot tell the corpus from a shuffled copy" in blind.warnings[0]


def test_a_weak_checkpoint_makes_every_command_warn(model, pairs, tmp_path, caplog):
    files = write_corpus(tmp_path, pairs)
    scored = ["--scores", tmp_path / "scores.tsv", *files]
    for command in (
        ["score", "--model", model, *files, "--out", tmp_path / "scores.tsv"],
        ["filter", *scored, "--out", tmp_path / "cut", "--min", 0.5],
        ["report", *scored, "--out", tmp_path / "page.html"],
        ["clean", "--model", model, *files, "--out", tmp_path / "out"],
    ):
        caplog.clear()
        run(*command)
        assert "shuffled copy" in caplog.text, command[0]
        assert "longer" in caplog.text
    own = [float(row["quality"]) for row in read_table(tmp_path / "scores.tsv")]
    copied = [float(row["model_quality"]) for row in read_table(tmp_path / "out/scores.tsv")]
    assert copied == pytest.approx(own, abs=1e-3)


def test_a_table_whose_npmi_is_clear_of_zero_gives_no_warning(tmp_path, caplog):
    files = write_scored(tmp_path, [0.3] * 30)
    table = tmp_path / "scores.tsv"
    table.write_text(table.read_text().replace("-0.3", "0.3"))
    run("filter", *files, "--out", tmp_path / "cut", "--min", 0.5)
    assert not caplog.text


@pytest.mark.slow
def test_the_published_figures_on_a_real_crawl(public_data):
    crawl = Crawl.read(public_data / "paracrawl", "es")
    quality, _ = judge(crawl.pairs)
    assert auroc(quality[crawl.labels == GOOD], quality[np.isin(crawl.labels, BAD)]) > 0.92
    assert (quality[crawl.labels == "general"] < 0.5).mean() < 0.03
