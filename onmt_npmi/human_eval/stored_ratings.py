"""The one owner of ratings on disk: it opens them in each form, and writes the results' JSON."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from onmt_npmi.errors import UserError
from onmt_npmi.files import atomic_write, sole_writer, write_json
from onmt_npmi.human_eval.annotations import annotations_of, read_annotations
from onmt_npmi.human_eval.campaign import CAMPAIGN_FILE, KEY_FILE, read_key
from onmt_npmi.human_eval.ratings import Responses
from onmt_npmi.human_eval.results import RESULTS_FORMAT
from onmt_npmi.human_eval.spreadsheet import read_spreadsheet


def read_responses(path: Path, key_path: Path | None = None, encoding: str = "utf-8") -> Responses:
    """`path` is a study's folder, Pearmut's annotations (with the key) or a CSV file."""
    if path.is_dir():
        key = read_key(key_path or path / KEY_FILE)
        log = annotations_of(path, key)
        if not log.exists():
            raise UserError(
                f"{log} does not exist, so nothing is rated yet. If Pearmut runs elsewhere, give its "
                f"annotations file, with --key {key_path or path / KEY_FILE}"
            )
        return read_annotations(log, key)
    if path.name in (KEY_FILE, CAMPAIGN_FILE):
        raise UserError(f"{path} holds no ratings; give the study's folder, {path.parent}")
    if key_path:
        return read_annotations(path, read_key(key_path))
    if path.suffix in (".json", ".jsonl"):
        raise UserError(f"Pearmut's annotations name no system: add --key, with the study's {KEY_FILE}")
    return read_spreadsheet(path, encoding)


@contextmanager
def claim_report(page: Path, ratings: Path) -> Iterator[None]:
    """The user does not name the JSON file, so it may replace earlier results only: no key, no ratings."""
    if page.suffix.lower() not in (".html", ".htm") or page.resolve() == ratings.resolve():
        raise UserError(f"--out must be a new page whose name ends in .html, not {page}")
    json_path = page.with_suffix(".json")
    with sole_writer(page), sole_writer(json_path):
        if json_path.exists():
            with json_path.open("rb") as file:
                if RESULTS_FORMAT.encode() not in file.read(100):
                    raise UserError(f"the results would overwrite {json_path}; choose another name for --out")
        yield


def store_report(page: Path, html: str, results: dict[str, Any]) -> None:
    with atomic_write(page) as file:
        file.write(html)
    write_json(page.with_suffix(".json"), results)
