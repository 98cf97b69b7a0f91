"""The real Pearmut, on loopback, in headless Chromium. The scripted ratings are test data only."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1500,1000"
)
ROWS = """return [...document.querySelectorAll(".output_block")].map(
    row => [...row.querySelectorAll(".output_src, .output_tgt")].map(cell => cell.textContent))"""


@pytest.fixture(scope="module")
def pearmut_python():
    if not (python := os.environ.get("ONMT_NPMI_PEARMUT_PYTHON")):
        pytest.skip("set ONMT_NPMI_PEARMUT_PYTHON to a Python that has Pearmut")
    return python


@pytest.fixture(scope="module")
def browser(pearmut_python):
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver on PATH")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in CHROMIUM_FLAGS.split() + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


class Site:
    """The rating page, as the first rater uses it."""

    def __init__(self, browser):
        self.browser = browser

    def find(self, selector, within=None):
        return (within or self.browser).find_elements("css selector", selector)

    def wait_for_page(self, number):
        from selenium.webdriver.support.wait import WebDriverWait

        current = 'return document.querySelector(".progress_current")?.textContent'
        WebDriverWait(self.browser, 60, 0.1).until(lambda b: b.execute_script(current) == str(number))

    def next(self, page):
        self.find("#button_next")[0].click()
        self.wait_for_page(page)

    def rows(self):
        """The source and the translations of each row, as shown."""
        return [
            [text.replace("\N{WORD JOINER}", "") for text in row] for row in self.browser.execute_script(ROWS)
        ]

    def slide(self, slider, score):
        from selenium.webdriver import Keys

        slider.send_keys(Keys.END + Keys.HOME + Keys.RIGHT * score)


@pytest.fixture
def open_site(pearmut_python, browser):
    """Start Pearmut as `rate create` says to, and answer the welcome page as a professional."""
    servers = []

    def start(folder):
        environment = os.environ | {"PEARMUT_ROOT": str(folder)}
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            add = [Path(pearmut_python).with_name("pearmut"), "add", folder / "campaign.json", "--url", url]
            links = subprocess.run(add, env=environment, check=True, capture_output=True, text=True).stdout
            serve = [pearmut_python, "-m", "uvicorn", "pearmut.app:app", "--fd", str(listener.fileno())]
            servers.append(subprocess.Popen(serve, env=environment, pass_fds=[listener.fileno()]))
        browser.get(next(word for word in links.split() if word.endswith("user_id=rater-1")))
        site = Site(browser)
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


def test_marking_errors(study, open_site):
    created = study("--mode", "errors", "--max-sentences", 2)
    site = open_site(created.folder)
    cells = site.find(".output_tgt")
    site.find(".special_token", next(cell for cell in cells if "clumsy" in cell.text))[0].click()
    site.find("option[value=omission]")[-1].click()
    letters = site.find(".tgt_char", [cell for cell in cells if "decent" in cell.text][-1])
    letters[3].click()
    letters[10].click()
    site.find("option[value='shift of meaning']")[-1].click()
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
