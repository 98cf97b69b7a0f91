"""Ratings in; one self-contained page and its JSON out."""

from pathlib import Path
from typing import Any

from onmt_npmi.errors import UserError
from onmt_npmi.files import atomic_write, write_json
from onmt_npmi.human_eval import plots
from onmt_npmi.human_eval.annotations import annotations_of, read_annotations
from onmt_npmi.human_eval.campaign import CAMPAIGN_FILE, KEY_FILE, read_key
from onmt_npmi.human_eval.ratings import Responses, grouped
from onmt_npmi.human_eval.results import RESULTS_FORMAT, SIGNIFICANCE, summarise, without_raters
from onmt_npmi.human_eval.spreadsheet import read_spreadsheet
from onmt_npmi.human_eval.statistics import sentence_means
from onmt_npmi.pages import render_page


def write_report(
    ratings: Path,
    page: Path,
    *,
    key: Path | None = None,
    exclude: tuple[str, ...] = (),
    encoding: str = "utf-8",
) -> dict[str, Any]:
    """`ratings` is a study's folder, Pearmut's annotations (with `key`) or a CSV file."""
    json_path = page.with_suffix(".json") if page.name else page
    _require_free(page, json_path, ratings)
    responses = without_raters(_read_responses(ratings, key, encoding), exclude)
    results = summarise(responses)
    html = _render(results, responses, title=ratings.resolve().name)
    with atomic_write(page) as file:
        file.write(html)
    write_json(json_path, results)
    return results


def _require_free(page: Path, json_path: Path, ratings: Path) -> None:
    """The user does not name the JSON file, so it may replace earlier results only: no key, no ratings."""
    if page.suffix.lower() not in (".html", ".htm") or page.resolve() == ratings.resolve():
        raise UserError(f"--out must be a new page whose name ends in .html, not {page}")
    if json_path.exists():
        with json_path.open("rb") as file:
            if RESULTS_FORMAT.encode() not in file.read(100):
                raise UserError(f"the results would overwrite {json_path}; choose another name for --out")


def _read_responses(path: Path, key_path: Path | None, encoding: str) -> Responses:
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


def _render(results: dict[str, Any], responses: Responses, title: str) -> str:
    criteria = grouped(responses.ratings, lambda rating: rating.criterion)
    with plots.plot_style():
        return render_page(
            "human_eval/report.html.j2",
            **results,
            title=title,
            significance=SIGNIFICANCE,
            plots=plots,
            colours=plots.system_colours(results["systems"]),
            scores={name: sentence_means(criteria[name]) for name in results["criteria"]},
        )
