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

PEARMUT_VERSION = "1.1.6"
CAMPAIGN_FILE = "campaign.json"
KEY_FILE = "key.json"
KEY_FORMAT = "onmt-npmi study key"
KEY_VERSION = 1

GROUPS = {"Yes": "professional", "No": "non-professional"}
_WELCOME = [
    {
        "text": "<style>#instructions_global:empty { display: none }</style>"
        "Thank you for rating translations. You can stop after any page, and come back.",
        "form": None,
    },
    {"text": "Are you a professional translator?", "form": "choices", "choices": list(GROUPS)},
]
# Narrower columns, so that four translations fit on a laptop; no empty menu for error subtypes.
_STYLE = """<style>
:root { --box-width: 220px }
#instructions_global p, #instructions_global ul { margin: 0.4em 0 }
.output_scrollable { padding-bottom: 8px }
.slider_container { max-width: 420px }
.slider_name { width: auto; min-width: 60px; font-size: 10pt }
.slider_label { width: 55px; text-align: left; padding-left: 4px }
.span_toolbox_mqm select:disabled { display: none }
</style>"""


def create_study(material: Material, settings: Settings, folder: Path) -> dict[str, Any]:
    """Write the campaign and its key into `folder`, and return the key."""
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

    key = {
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
        if (folder / KEY_FILE).exists() and read_key(folder / KEY_FILE)["campaign_id"] != campaign_id:
            raise UserError(f"{folder} holds another study, whose ratings need its key; choose a new --out")
        if (folder / CAMPAIGN_FILE).exists() and not (folder / KEY_FILE).exists():
            raise UserError(f"{folder / CAMPAIGN_FILE} is in the way; choose a new --out")
        write_json(folder / KEY_FILE, key)
        if not (folder / CAMPAIGN_FILE).exists():  # else it is this study's, and may have edited instructions
            write_json(folder / CAMPAIGN_FILE, campaign | {"data": data})
    return key


def read_key(path: Path) -> dict[str, Any]:
    try:
        key = json.loads(path.read_bytes())
    except ValueError:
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
    return key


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


def _info(mode: Mode, raters: list[str]) -> dict[str, Any]:
    info = {
        "assignment": "task-based",
        "users": raters,
        "shuffle": False,  # the design has done it, in balance
        "protocol": "DA",
        "instructions": _STYLE + mode.instructions,
        "instructions_goodbye": "<h2>All done. Thank you!</h2>",
        "sliders": [
            {"name": label, "min": 0, "max": mode.top_score, "step": 1} for label in mode.sliders.values()
        ],
    }
    if mode.sliders:
        return info
    categories: dict[str, list[str]] = {name: [] for name in ERROR_TYPES}
    return info | {"protocol": "MQM", "mqm_categories": categories, "mqm_severities": [], "word_level": True}
