"""Both reports on a phone, in headless Chromium."""

import shlex

import pytest

from onmt_npmi.cleaning.results import PairScore
from onmt_npmi.cleaning.table import format_header, format_row
from tests.browser import OVERFLOWING, as_phone, chromium, tap, wait_until
from tests.cleaning.corpora import lines_of, run, write_corpus

pytestmark = pytest.mark.slow

LONG_NAMES = [
    f"newstest2021.en-cs.hyp.transformer_big_backtranslated_averaged_{end}.detok.txt" for end in "ab"
]


@pytest.fixture(scope="module")
def phone():
    with chromium() as browser, as_phone(browser):
        yield browser


def find(phone, selector):
    return phone.find_elements("css selector", selector)


def assert_fits(phone):
    phone.execute_script('document.querySelectorAll("details").forEach(details => details.open = true)')
    assert phone.execute_script(OVERFLOWING) == []
    for image in find(phone, "img"):  # or its text would shrink
        assert image.size["width"] > 0.85 * image.get_property("naturalWidth") > 0


def test_the_ratings_report_with_long_names(phone, tmp_path):
    rows = [
        f"rater-{rater},{system},d,{line},{criterion},{(line + rater + place) % 2},{'ab'[rater]},{place == 0}"
        for rater in range(2)
        for line in range(3)
        for place, system in enumerate(["תרגום אנושי", *LONG_NAMES])
        for criterion in ("adequacy", "error:omission", "turing")
    ]
    sheet = tmp_path / "ratings.csv"
    header = "rater,system,document,segment,criterion,score,group,human"
    sheet.write_text("\n".join([header, *rows]), encoding="utf-8")
    run("rate", "report", sheet, "--out", tmp_path / "page.html")
    phone.get((tmp_path / "page.html").as_uri())
    assert_fits(phone)
    assert "from 0 to 1" in find(phone, ".scale")[0].text
    assert "too small" in find(phone, ".headline")[0].text
    assert "95% interval" in find(phone, ".headline")[0].text


def test_the_corpus_report_right_to_left_without_a_mouse_and_its_command(phone, tmp_path):
    from selenium.webdriver import Keys

    pairs = [("Google has a new phone: " + "x" * 90, "Google أعلنت عن هاتف جديد")] * 2
    tokens = (*pairs[0][1].split(), "</s>")
    score = PairScore(
        quality=0.9, reason="ok", source_length=6, target_length=5, tokens=tokens, token_npmi=(0.25,) * 6
    )
    rows = [format_row(line, *pair, score, tokens=True) for line, pair in enumerate(pairs, start=1)]
    (tmp_path / "scores.tsv").write_text("".join([format_header(tokens=True), *rows]), encoding="utf-8")
    files = write_corpus(tmp_path, pairs)
    run("report", "--scores", tmp_path / "scores.tsv", *files, "--out", tmp_path / "page.html")
    phone.get((tmp_path / "page.html").as_uri())

    latin, arabic = find(phone, ".pair .token")[:2]
    assert latin.location["x"] > arabic.location["x"]
    assert [values.text for values in find(phone, ".values")] == ["", ""]
    tap(phone, latin)
    wait_until(phone, 'document.querySelector(".pair details").open')
    find(phone, ".pair summary")[1].send_keys(Keys.ENTER)
    assert [values.text.count("0.25") for values in find(phone, ".values")] == [6, 6]
    assert_fits(phone)

    assert find(phone, "#decides")[0].text.startswith("quality decides")
    find(phone, "pre")[0].click()
    command = wait_until(phone, "getSelection().toString()")  # what would be copied
    assert "\n" not in command.strip()
    run(*shlex.split(command)[1:])
    assert len(lines_of(tmp_path / "scores-filtered" / "kept.tgt")) == 2
