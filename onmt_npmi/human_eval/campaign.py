"""The one owner of a study's two files: the Pearmut campaign, and the key to it.

Pearmut sends a campaign's system names to the browser, and the whole campaign to anyone who knows its id.
So the campaign knows only pages and columns; systems, documents, checks and the seed are in the key.
"""

import hashlib
import json
import re
import unicodedata
from dataclasses import asdict
from pathlib import Path
from typing import Any

from onmt_npmi.errors import UserError
from onmt_npmi.files import sole_writer_in, write_json
from onmt_npmi.human_eval.design import Page, Settings, design_study
from onmt_npmi.human_eval.material import Material
from onmt_npmi.human_eval.modes import ERROR_TYPES, Mode, mode_named
from onmt_npmi.human_eval.site import PEARMUT_PORT, choose_port, with_rating_page

PEARMUT_VERSION = "1.1.6"
CAMPAIGN_FILE = "campaign.json"
KEY_FILE = "key.json"
KEY_FORMAT = "onmt-npmi study key"
KEY_VERSION = 1

GROUPS = {"Yes": "professional", "No": "non-professional"}
_WELCOME = [
    {
        "text": "Thank you for rating translations. You can stop at any time, and come back by the same link.",
        "form": None,
    },
    {"text": "Are you a professional translator?", "form": "choices", "choices": list(GROUPS)},
]


def create_study(
    material: Material, settings: Settings, folder: Path, port: int | None = None
) -> dict[str, Any]:
    """Write the campaign and its key into `folder`, and return the key. The default `port` is a free one."""
    mode = mode_named(settings.mode)
    tasks = {f"rater-{n}": pages for n, pages in enumerate(design_study(material, settings), start=1)}
    raters = {rater: [_key_page(page) for page in pages] for rater, pages in tasks.items()}
    data = [[_items(page) for page in pages] for pages in tasks.values()]

    # Every item carries the campaign's id, so annotations cannot be read with another study's key.
    digest = hashlib.sha256(json.dumps([mode.name, raters, data]).encode()).hexdigest()
    campaign_id = f"study-{digest[:12]}"
    for rater, documents in zip(tasks, data, strict=True):
        for page_number, items in enumerate(documents):
            for row, item in enumerate(items):
                item["item_id"] = item_id(campaign_id, rater, page_number, row)

    key: dict[str, Any] = {
        "format": KEY_FORMAT,
        "version": KEY_VERSION,
        "campaign_id": campaign_id,
        "settings": asdict(settings),
        "systems": material.systems,
        "human_systems": material.human_systems,
        "raters": raters,
    }
    campaign = {"campaign_id": campaign_id, "info": _info(mode, list(tasks)), "data_welcome": [_WELCOME]}
    with sole_writer_in(folder):
        earlier = read_key(folder / KEY_FILE) if (folder / KEY_FILE).exists() else None
        if earlier and earlier["campaign_id"] != campaign_id:
            raise UserError(f"{folder} holds another study, whose ratings need its key; choose a new --out")
        if (folder / CAMPAIGN_FILE).exists() and not earlier:
            raise UserError(f"{folder / CAMPAIGN_FILE} is in the way; choose a new --out")
        # The raters' links hold the port, so a study keeps it, also while its own site takes it up.
        if earlier and port in (None, earlier["port"]):
            key["port"] = earlier["port"]
        else:
            key["port"] = choose_port(campaign_id, port)
        write_json(folder / KEY_FILE, key)
        if not (folder / CAMPAIGN_FILE).exists():  # else it is this study's, and may have edited instructions
            write_json(folder / CAMPAIGN_FILE, _dressed(campaign) | {"data": data})
    return key


def upgrade_study(folder: Path) -> list[Path]:
    """Give a study today's rating page, and keep its instructions, links and ratings. Returns what it wrote."""
    key = read_key(folder / KEY_FILE)
    served = folder / "data" / "campaigns" / f"{key['campaign_id']}.json"  # the copy that `pearmut add` makes
    with sole_writer_in(folder):
        upgraded = {}
        for path in [folder / CAMPAIGN_FILE, *[served] * served.exists()]:
            try:
                upgraded[path] = _dressed(json.loads(path.read_bytes()))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                raise UserError(f"{path}: not a campaign that `onmt-npmi rate create` wrote") from None
        for path, campaign in upgraded.items():
            write_json(path, campaign)
    return list(upgraded)


def read_key(path: Path) -> dict[str, Any]:
    try:
        key = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        key = None
    if (
        not isinstance(key, dict)
        or key.get("format") != KEY_FORMAT
        or not isinstance(key.get("version"), int)
    ):
        raise UserError(f"{path}: not a key that `onmt-npmi rate create` wrote")
    if key["version"] > KEY_VERSION:
        raise UserError(f"{path}: the key has version {key['version']}; upgrade onmt-npmi to read it")
    if missing := [
        name for name in ("campaign_id", "settings", "human_systems", "raters") if name not in key
    ]:
        raise UserError(f"{path}: the key is damaged: it lacks {', '.join(missing)}")
    return {"port": PEARMUT_PORT} | key  # the first release named none


def read_sentences(folder: Path) -> dict[int, tuple[str, dict[str, str]]]:
    """By line of the test set: the source, and each system's translation. Attention checks are left out."""
    key, path = read_key(folder / KEY_FILE), folder / CAMPAIGN_FILE
    sentences: dict[int, tuple[str, dict[str, str]]] = {}
    try:
        for pages, documents in zip(
            key["raters"].values(), json.loads(path.read_bytes())["data"], strict=True
        ):
            for page, items in zip(pages, documents, strict=True):
                for row, item in () if page["check"] else zip(page["rows"], items, strict=True):
                    _, translations = sentences.setdefault(row["line"], (_as_written(item["src"]), {}))
                    for column, system in enumerate(page["systems"]):
                        translations[system] = _as_written(item["tgt"][column_name(column)])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UserError(f"{path}: not the campaign of {folder / KEY_FILE}") from None
    return sentences


def item_id(campaign_id: str, rater: str, page: int, row: int) -> str:
    return f"{campaign_id}/{rater}/{page}/{row}"


def column_name(column: int) -> str:
    return f"column-{column + 1}"


def as_text(text: str) -> str:
    """Make Pearmut show `text` as it is.

    Pearmut wraps each character in its own element, so `&lt;` would show as four characters and `<` is
    safe. But it passes on a few tags, and all of a text that starts with a media tag. An invisible word
    joiner after the `<` stops both.
    """
    # Spare spaces and decomposed accents do not show, but would tell a system apart in the data.
    text = unicodedata.normalize("NFC", re.sub(" +", " ", text.strip()))
    return re.sub("<(?=[/A-Za-z])", "<\N{WORD JOINER}", text)


def _as_written(shown: str) -> str:
    return shown.replace("<\N{WORD JOINER}", "<")


def _items(page: Page) -> list[dict[str, Any]]:
    return [
        {
            "src": as_text(sentence.source),
            "tgt": {
                column_name(column): as_text(sentence.translations[system])
                for column, system in enumerate(page.systems)
            },
        }
        for sentence in page.sentences
    ]


def _key_page(page: Page) -> dict[str, Any]:
    return {
        "systems": page.systems,
        "rows": [{"document": s.document, "line": s.line, "domain": s.domain} for s in page.sentences],
        "check": asdict(page.check) if page.check else None,
    }


def _dressed(campaign: dict[str, Any]) -> dict[str, Any]:
    """A link may open at the welcome, a page or the goodbye, so each of their texts brings the rating page."""
    (greeting, *questions), *forms = campaign["data_welcome"]
    greeting = greeting | {"text": with_rating_page(greeting["text"])}
    info = campaign["info"]
    texts = {name: with_rating_page(info.get(name, "")) for name in ("instructions", "instructions_goodbye")}
    return campaign | {"info": info | texts, "data_welcome": [[greeting, *questions], *forms]}


def _info(mode: Mode, raters: list[str]) -> dict[str, Any]:
    info = {
        "assignment": "task-based",
        "users": raters,
        "shuffle": False,  # the design has done it, in balance
        "protocol": "DA",
        "instructions": mode.instructions,
        "instructions_goodbye": "<h2>All done. Thank you!</h2>",
        "sliders": [
            {"name": label, "min": 0, "max": mode.top_score, "step": 1} for label in mode.sliders.values()
        ],
    }
    if mode.sliders:
        return info
    categories: dict[str, list[str]] = {name: [] for name in ERROR_TYPES}
    return info | {"protocol": "MQM", "mqm_categories": categories, "mqm_severities": [], "word_level": True}
