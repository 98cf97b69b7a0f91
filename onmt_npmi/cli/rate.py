"""`onmt-npmi rate`: a blind human evaluation in Pearmut, and its report."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from onmt_npmi.cli.options import Encoding

app = typer.Typer(help="Create a blind human evaluation, and report its ratings.", no_args_is_help=True)


@app.command()
def create(
    src: Annotated[Path, typer.Option(help="The source text: plain, WMT SGML or WMT XML.")],
    hyp: Annotated[list[str], typer.Option(help="A system's output, as FILE or NAME=FILE. Repeat it.")],
    out: Annotated[Path, typer.Option(help="Folder for the campaign, its key and the ratings.")],
    ref: Annotated[list[Path] | None, typer.Option(help="A human translation to rate among them.")] = None,
    docs: Annotated[
        Path | None,
        typer.Option(help="For each line: document id, original language and domain, between tabs."),
    ] = None,
    mode: Annotated[
        str, typer.Option(help="context-aware, context-unaware, errors or turing.")
    ] = "context-aware",
    raters: Annotated[int, typer.Option(help="Number of raters.")] = 6,
    documents: Annotated[int | None, typer.Option(help="Documents to sample. Default: all.")] = None,
    max_sentences: Annotated[int | None, typer.Option(help="Keep only the start of each document.")] = None,
    raters_per_document: Annotated[
        float | None, typer.Option(help="On average. Default: 1.5, so half of the documents have two.")
    ] = None,
    checks: Annotated[int, typer.Option(help="Attention checks for each rater.")] = 3,
    only: Annotated[list[str] | None, typer.Option(help="Rate only the systems so named. Repeat it.")] = None,
    original_language: Annotated[
        str | None, typer.Option(help="Use only documents first written in this language.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Settles the sample, the assignment and every order.")] = 1,
    encoding: Encoding = "utf-8",
    port: Annotated[int | None, typer.Option(help="For the site. Default: a free one.")] = None,
) -> None:
    """Write a Pearmut campaign, and print the commands that start its site."""
    from onmt_npmi.human_eval.campaign import create_study
    from onmt_npmi.human_eval.design import Settings
    from onmt_npmi.human_eval.material import read_material

    material = read_material(
        src=src,
        hyps=hyp,
        refs=ref or (),
        docs=docs,
        only=only or (),
        original_language=original_language,
        encoding=encoding,
    )
    settings = Settings(
        mode=mode,
        raters=raters,
        documents=documents,
        max_sentences=max_sentences,
        raters_per_document=raters_per_document,
        checks=checks,
        seed=seed,
    )
    _print_study(create_study(material, settings, out, port), out)


@app.command()
def upgrade(study: Annotated[Path, typer.Argument(help="A study's folder.")]) -> None:
    """Give an earlier study today's rating page. Its instructions, links and ratings stay."""
    from onmt_npmi.human_eval.campaign import upgrade_study

    for path in upgrade_study(study):
        print(f"Wrote {path}")
    print("If the site is running, restart it.")


@app.command()
def report(
    ratings: Annotated[Path, typer.Argument(help="A study's folder, Pearmut's annotations, or a CSV file.")],
    out: Annotated[Path, typer.Option(help="The HTML page. The JSON is written beside it.")],
    key: Annotated[Path | None, typer.Option(help="The study's key.json, for an annotations file.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="A rater to leave out. Repeat it.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the JSON in place of the summary.")] = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Turn ratings into one HTML page, with means, tests and plots, and the same results in JSON."""
    from onmt_npmi.human_eval.report import write_report

    results = write_report(ratings, out, key=key, exclude=tuple(exclude or ()), encoding=encoding)
    if as_json:
        print(json.dumps(results, indent=1))
    else:
        _print_results(results)
        print(f"Wrote {out} and {out.with_suffix('.json')}")


def _print_study(key: dict[str, Any], folder: Path) -> None:
    from onmt_npmi.human_eval.campaign import CAMPAIGN_FILE, KEY_FILE, PEARMUT_VERSION

    print("Systems:")
    for name, origin in key["systems"].items():
        print(f"  {name}: {origin}")
    print("Work, with the attention checks:")
    for rater, pages in key["raters"].items():
        sentences = sum(len(page["rows"]) for page in pages)
        print(f"  {rater}: {len(pages):,} pages, {sentences:,} sentences")

    def quoted(name: str = "") -> str:
        return shlex.quote(str(folder / name))

    port = key["port"]
    print(f"""
The campaign is {folder / CAMPAIGN_FILE}, and its key {folder / KEY_FILE}.
Only the key names the systems: keep it safe, and away from the raters.

Start the site with Pearmut (Python 3.12 or newer: pip install pearmut=={PEARMUT_VERSION}):
  export PEARMUT_ROOT={shlex.quote(str(folder.resolve()))}
  pearmut add "$PEARMUT_ROOT/{CAMPAIGN_FILE}" --url http://127.0.0.1:{port}    # once; prints each rater's link
  uvicorn pearmut.app:app --host 127.0.0.1 --port {port}    # or `pearmut run --port {port}`, open to the network

Then, at any time:
  onmt-npmi rate report {quoted()} --out {quoted("report.html")}""")


def _print_results(results: dict[str, Any]) -> None:
    for criterion, analysis in results["criteria"].items():
        scale = analysis["scale"]
        ends = f"{'scale' if scale['known'] else 'scores from'} {scale['lowest']:g} to {scale['highest']:g}"
        print(f"{criterion}: mean, standardised mean ({ends})")
        for row in analysis["means"]:
            print(f"  {row['mean']:7.2f}  {row['standardised']:+.3f}  {row['system']}")
    if results["errors"]:
        print("sentences with any error")
        for row in results["errors"]["any error"]["means"]:
            print(f"  {row['mean']:7.1%}  {row['system']}")
    if results["turing"]:
        print("Turing test: accuracy")
        for test in results["turing"]["tests"]:
            verdict = ", told apart" if test["told_apart"] else ""
            print(f"  {test['accuracy']:7.1%}  {test['rater']} on {test['system']}{verdict}")
        for name, together in results["turing"]["machines"].items():
            interval = "95% interval {:.0%} to {:.0%}".format(*together["interval"])
            print(f"  {together['accuracy']:7.1%}  all raters on {name} ({interval}): {together['verdict']}")
    if results["comments"]:
        print(f"Comments, which are on the page: {len(results['comments'])}")
    for note in results["notes"]:
        print(f"Note: {note}")
