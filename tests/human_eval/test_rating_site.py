"""The real Pearmut, on loopback, in headless Chromium. The scripted ratings are test data only."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from itertools import takewhile
from pathlib import Path

import pytest

from tests.browser import OVERFLOWING, as_phone, chromium, click_at, point_on, tap, wait_until

pytestmark = pytest.mark.slow

SETTLE = 1.1  # seconds after which the page takes Next without a mark
SCORES = (
    'return [...document.querySelectorAll(".slider_label")].map(label => label.textContent.split("/")[0])'
)
MARKED = """return [...document.querySelectorAll(".output_tgt")].map(
    cell => [...cell.querySelectorAll(".error_unknown")].map(letter => letter.textContent).join(""))"""
ROWS = """return [...document.querySelectorAll(".output_block")].map(
    row => [...row.querySelectorAll(".output_src, .output_tgt")].map(cell => cell.textContent))"""


@pytest.fixture(scope="module")
def pearmut_python():
    if not (python := os.environ.get("ONMT_NPMI_PEARMUT_PYTHON")):
        pytest.skip("set ONMT_NPMI_PEARMUT_PYTHON to a Python that has Pearmut")
    return python


@pytest.fixture(scope="module")
def browser(pearmut_python):
    with chromium() as driver:
        yield driver


class Site:
    """The rating page, as the first rater uses it."""

    def __init__(self, browser, dashboard, link):
        self.browser, self.dashboard, self.link = browser, dashboard, link

    def find(self, selector, within=None):
        return (within or self.browser).find_elements("css selector", selector)

    def wait_for_page(self, number):
        wait_until(self.browser, f'document.querySelector(".progress_current")?.textContent == {number}')

    def next(self, page):
        self.find("#button_next")[0].click()
        self.wait_for_page(page)

    def new_tab(self, page):
        """Open the link again. Returns the tab that was in view."""
        earlier = self.browser.current_window_handle
        self.browser.switch_to.new_window("tab")
        self.browser.get(self.link)
        self.wait_for_page(page)
        return earlier

    def close_tab(self, tab, *, then):
        self.browser.switch_to.window(tab)
        self.browser.close()
        self.browser.switch_to.window(then)

    def close_and_reopen(self, page):
        earlier = self.new_tab(page)
        self.close_tab(earlier, then=self.browser.current_window_handle)

    def rows(self):
        """The source and the translations of each row, as shown."""
        return [
            [text.replace("\N{WORD JOINER}", "") for text in row] for row in self.browser.execute_script(ROWS)
        ]

    def slide(self, slider, score):
        from selenium.webdriver import Keys

        slider.send_keys(Keys.HOME + Keys.RIGHT * score)

    def mark(self, word, error_type, letters=None):
        """In the first translation that has `word`, mark from one letter to another, or else [missing]."""
        cell = next(cell for cell in self.find(".output_tgt") if word in cell.text)
        characters = self.find(".tgt_char", cell)
        for letter in letters or [-1]:
            characters[letter].click()
        self.find(f"option[value='{error_type}']")[-1].click()

    def marked(self):
        return sorted(filter(None, self.browser.execute_script(MARKED)))


@pytest.fixture
def open_site(pearmut_python, browser):
    """Start Pearmut, and answer the welcome page as a professional, unless the study is under way."""
    servers = []

    def start(folder):
        environment = os.environ | {"PEARMUT_ROOT": str(folder)}
        is_new = not (folder / "data" / "progress").exists()
        if is_new:
            add = [Path(pearmut_python).with_name("pearmut"), "add", folder / "campaign.json"]
            subprocess.run(add, env=environment, check=True, capture_output=True)
        (served,) = (json.loads(path.read_bytes()) for path in folder.glob("data/campaigns/*.json"))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            serve = [pearmut_python, "-m", "uvicorn", "pearmut.app:app", "--fd", str(listener.fileno())]
            servers.append(subprocess.Popen(serve, env=environment, pass_fds=[listener.fileno()]))
            url = (
                f"http://127.0.0.1:{listener.getsockname()[1]}/{{}}?campaign_id={served['campaign_id']}&{{}}"
            )
        site = Site(
            browser,
            url.format("dashboard", f"token={served['token']}"),
            url.format("annotate", "user_id=rater-1"),
        )
        browser.get(site.link)
        if is_new:
            site.wait_for_page(1)
            site.find("option[value=Yes]")[0].click()
            site.next(page=2)
        return site

    yield start
    for server in servers:
        server.terminate()
        server.wait()


def report(rate, folder):
    return json.loads(rate("report", folder, "--out", folder / "report.html", "--json"))


def test_wmt21_scores_reach_the_right_systems(public_data, rate, open_site, tmp_path):
    stem = public_data / "wmt21-en-cs" / "newstest2021.en-cs"
    files = {
        "human": f"{stem}.ref.A.cs",
        "CUBBITT": f"{stem}.hyp.CUNI-Transformer2018.cs",
        "Online-G": f"{stem}.hyp.Online-G.cs",
    }
    scores = {"human": [7, 9, 8], "CUBBITT": [10, 6, 5], "Online-G": [0, 2, 1]}
    rate(
        *("create", "--src", f"{stem}.src.en", "--docs", f"{stem}.docs.tsv", "--ref", files["human"]),
        *("--hyp", f"CUBBITT={files['CUBBITT']}", "--hyp", f"Online-G={files['Online-G']}"),
        *("--max-sentences", 4, "--out", tmp_path),
    )
    site = open_site(tmp_path)
    assert not any(system in site.browser.page_source for system in files)

    # The script knows a column only by its text.
    _, *columns = zip(*site.rows(), strict=True)
    texts = {system: Path(path).read_text(encoding="utf-8") for system, path in files.items()}
    authors = [system for column in columns for system in files if "\n".join(column) in texts[system]]
    assert sorted(authors) == sorted(files)
    for slider, score in zip(
        site.find("input[type=range]"), [s for system in authors for s in scores[system]] * 4, strict=True
    ):
        site.slide(slider, score)
    site.next(page=3)

    results = report(rate, tmp_path)
    for index, criterion in enumerate(("adequacy", "fluency", "overall")):
        means = results["criteria"][criterion]["by_group"]["professional"]["means"]
        assert {row["system"]: (row["mean"], row["ratings"]) for row in means} == {
            system: (own[index], 4) for system, own in scores.items()
        }


def test_markup_shows_as_text_and_a_page_can_be_rated_again(rate, open_site, tmp_path):
    texts = {
        "src": '<img src=x onerror="document.title=1"> a < b && c',
        "a": "<b>bold</b> <br> &amp; <script>document.title=1</script> 😀",
        "b": "<video src=x></video> <h1>x</h1> <!-- $& AT&T",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(f"{text}\n" * 2, encoding="utf-8")
    rate(
        *("create", "--src", tmp_path / "src", "--hyp", tmp_path / "a", "--hyp", tmp_path / "b"),
        *("--mode", "context-unaware", "--raters", 1, "--checks", 0, "--out", tmp_path),
    )
    site = open_site(tmp_path)
    (row,) = site.rows()
    assert sorted(row) == sorted(texts.values())
    assert not site.find(":is(.output_src, .output_tgt) :not(span)")

    for score in (1, 20):
        for slider, text in zip(site.find("input[type=range]"), row[1:], strict=True):
            site.slide(slider, score * (text == texts["a"]))
        site.next(page=3)
        site.find("#progress span")[1].click()
        site.wait_for_page(2)
    means = report(rate, tmp_path)["criteria"]["quality"]["means"]
    assert [(row["system"], row["mean"], row["ratings"]) for row in means] == [("a", 20, 1), ("b", 0, 1)]


def test_marked_errors_outlast_the_tab_and_reach_the_report(study, open_site):
    created = study("--mode", "errors", "--max-sentences", 2)
    site = open_site(created.folder)
    site.mark("lovely", "grammar", letters=(3, 3))
    site.find(".error_delete")[-1].click()
    site.mark("clumsy", "omission")
    site.mark("decent", "shift of meaning", letters=(3, 10))
    site.close_and_reopen(page=2)
    assert site.marked() == ["[missing]", "decent way"]
    site.next(page=3)

    errors = created.report()["errors"]
    found = {
        (name, row["system"]): row["mean"] for name in errors for row in errors[name]["means"] if row["mean"]
    }
    assert found == {
        ("omission", "weak"): 0.5,
        ("any error", "weak"): 0.5,
        ("shift of meaning", "strong"): 0.5,
        ("any error", "strong"): 0.5,
    }


def test_the_turing_test_by_mouse(study, open_site):
    from selenium.webdriver import ActionChains

    created = study("--mode", "turing", "--raters", 12, "--checks", 0, "--only", "human", "--only", "weak")
    site = open_site(created.folder)
    for page in range(3, len(created.key["raters"]["rater-1"]) + 2):
        (slider,) = site.find("input[type=range]")
        side = 1 if "lovely" in site.rows()[0][1] else -1
        offset = side * (slider.size["width"] // 2 - 5)
        ActionChains(site.browser, duration=0).move_to_element_with_offset(
            slider, offset, 0
        ).click().perform()
        site.next(page)
    (test,) = created.report()["turing"]["tests"]
    assert (test["rater"], test["group"], test["accuracy"]) == ("rater-1", "professional", 1)


def test_a_long_page_from_its_first_marks_to_a_reset(study, open_site):
    created = study("--raters", 1, "--checks", 0, "--max-sentences", 3)
    site = open_site(created.folder)
    browser = site.browser
    for slider, score in zip(site.find("input[type=range]"), (7, 0, 3), strict=False):
        site.slide(slider, score)
    site.find("#settings_comment")[0].send_keys("Line 2 is <b>odd</b>")
    site.close_and_reopen(page=2)
    assert browser.execute_script(SCORES)[:4] == ["7", "0", "3", "❓"]

    for slider in site.find("input[type=range]")[3:]:
        site.slide(slider, 0)  # by Home alone, which moves nothing
    with as_phone(browser):
        point_on(browser, site.find("#button_next")[0])
        assert browser.execute_script("return scrollY") > 500
        site.next(page=3)
        assert browser.execute_script("return scrollY") == 0
    assert set(browser.execute_script(SCORES)) == {"❓"}
    wait_until(browser, '!Object.keys(localStorage).some(key => key.includes("draft"))')
    results = created.report()
    assert sum(row["ratings"] for row in results["criteria"]["overall"]["means"]) == 9
    assert [comment["text"] for comment in results["comments"]] == ["Line 2 is <b>odd</b>"]

    browser.get(site.dashboard)
    wait_until(browser, 'document.querySelector(".reset-campaign")').click()
    browser.switch_to.alert.accept()
    wait_until(browser, 'performance.getEntriesByType("navigation")[0].type == "reload"')
    created.submit("rater-1", lambda _: {"sliders": {"Adequacy": 1, "Fluency": 1, "Overall": 1}}, pages=[1])
    assert "set aside by a reset on the dashboard: 1 by rater-1" in created.report()["notes"][0]
    browser.get((created.folder / "report.html").as_uri())
    assert [quote.text for quote in site.find("blockquote")] == ["Line 2 is <b>odd</b>"]


def test_a_phone_fits_the_page_and_gives_the_lowest_score_by_touch(rate, open_site, browser, tmp_path):
    texts = {"src": "Google has a new phone.", "a": "Google أعلنت عن هاتف جديد.", "b": "שלום is a new phone."}
    for name, text in texts.items():
        (tmp_path / name).write_text(f"{text}\n" * 2, encoding="utf-8")
    rate(
        *("create", "--src", tmp_path / "src", "--hyp", tmp_path / "a", "--hyp", tmp_path / "b"),
        *("--mode", "context-unaware", "--raters", 1, "--checks", 0, "--out", tmp_path),
    )
    with as_phone(browser):
        site = open_site(tmp_path)
        assert browser.execute_script(OVERFLOWING) == []
        directions = {cell.text: cell.value_of_css_property("direction") for cell in site.find(".output_tgt")}
        assert directions == {texts["a"]: "rtl", texts["b"]: "ltr"}
        for slider in site.find("input[type=range]"):
            tap(browser, slider, across=0.02)
        site.next(page=3)
    assert [row["mean"] for row in report(rate, tmp_path)["criteria"]["quality"]["means"]] == [0, 0]


def test_a_double_click_submits_one_page(study, open_site):
    created = study("--mode", "errors", "--max-sentences", 1, "--raters", 1, "--checks", 0)
    site = open_site(created.folder)
    for page, count in ((3, 2), (4, 1)):  # a slow hand's second click counts as a first
        time.sleep(SETTLE)
        click_at(site.browser, point_on(site.browser, site.find("#button_next")[0]))
        site.wait_for_page(page)
        if count == 2:
            time.sleep(SETTLE)  # then only its count gives it away
        click_at(site.browser, point_on(site.browser, site.find("#button_next")[0]), count)
    time.sleep(0.5)
    assert created.report()["raters"][0]["pages_done"] == 2


def test_an_older_tab_keeps_newer_marks_whether_sent_or_not(study, open_site):
    created = study("--mode", "errors", "--max-sentences", 1, "--raters", 1, "--checks", 0)
    site = open_site(created.folder)
    browser = site.browser
    for page, send in ((2, True), (3, False)):
        older = site.new_tab(page)
        site.mark("clumsy", "omission")
        if send:
            site.next(page + 1)
        time.sleep(SETTLE)
        site.close_tab(browser.current_window_handle, then=older)
        if send:
            site.find("#button_next")[0].click()
        else:  # a browser without a window does not send this on its own
            browser.execute_script('dispatchEvent(new Event("focus"))')
        wait_until(browser, 'document.querySelector("#notice").textContent.includes("another tab")')
        assert site.marked() == ["[missing]"]
        time.sleep(SETTLE * send)
        site.next(page + 1)
    worst = created.report()["errors"]["omission"]["means"][-1]
    assert (worst["system"], worst["mean"], worst["ratings"]) == ("weak", 1, 2)


def test_a_released_study_goes_on_with_todays_page(rate, open_site, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "released/studies/errors", tmp_path / "study")
    rate("upgrade", folder)
    site = open_site(folder)
    site.wait_for_page(3)
    site.mark("!", "grammar", letters=(0, 0))
    marked = site.marked()
    site.close_and_reopen(page=3)
    assert site.marked() == marked != []
    assert site.find("#settings_comment")[0].is_displayed()
    site.find("#button_next")[0].click()
    wait_until(site.browser, 'document.body.innerText.includes("All done")')
    assert not site.find("#settings_comment")[0].is_displayed()
    assert report(rate, folder)["raters"][0]["pages_done"] == 2


def test_two_studies_run_side_by_side_by_their_printed_commands(
    rate, corpus, pearmut_python, browser, tmp_path
):
    environment = os.environ | {"PATH": f"{Path(pearmut_python).parent}:{os.environ['PATH']}"}
    servers, links = [], []
    try:
        for name in ("first", "second"):  # the same study, so both would like the same port
            printed = rate("create", *corpus, "--out", tmp_path / name)
            export, add, serve = re.findall(r"^  ((?:export|pearmut|uvicorn) .*)", printed, re.MULTILINE)
            server = subprocess.Popen(
                ["sh", "-ec", f"{export}\n{add}\nexec {serve}"],
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            servers.append(server)
            output = "".join(takewhile(lambda line: "Uvicorn running" not in line, server.stdout))
            assert server.poll() is None, output
            links.append(re.search(r"http\S+user_id=rater-1", output)[0])
        assert links[0] != links[1]
        for link in links:
            browser.get(link)
            Site(browser, None, link).wait_for_page(1)
    finally:
        for server in servers:
            server.terminate()
            server.communicate()
