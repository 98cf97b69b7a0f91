"""Ratings in; one self-contained page and its JSON out."""

from pathlib import Path
from string import ascii_letters
from typing import Any

from onmt_npmi.human_eval import plots
from onmt_npmi.human_eval.ratings import Responses, grouped
from onmt_npmi.human_eval.results import NEAR_GUESSING, SIGNIFICANCE, summarise, without_raters
from onmt_npmi.human_eval.statistics import sentence_means
from onmt_npmi.human_eval.stored_ratings import claim_report, read_responses, store_report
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
    with claim_report(page, ratings):
        responses = without_raters(read_responses(ratings, key, encoding), exclude)
        results = summarise(responses)
        store_report(page, _render(results, responses, title=ratings.resolve().name), results)
    return results


def _render(results: dict[str, Any], responses: Responses, title: str) -> str:
    criteria = grouped(responses.ratings, lambda rating: rating.criterion)
    with plots.plot_style():
        return render_page(
            "human_eval/report.html.j2",
            **results,
            title=title,
            significance=SIGNIFICANCE,
            near_guessing=NEAR_GUESSING,
            plots=plots,
            colours=plots.system_colours(results["systems"]),
            letters=dict(zip(results["systems"], ascii_letters.swapcase(), strict=False)),
            scores={name: sentence_means(criteria[name]) for name in results["criteria"]},
        )
