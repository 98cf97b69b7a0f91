"""`onmt-npmi backtranslate`."""

from pathlib import Path
from typing import Annotated

import typer

from onmt_npmi.cli.experiment import CpuJobs, Jobs, Overrides
from onmt_npmi.errors import UserError


def command(
    file: Annotated[Path, typer.Argument(help="The recipe; or its results (.json), to redraw the tables.")],
    jobs: Jobs = None,
    cpu_jobs: CpuJobs = 0,
    overrides: Overrides = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the recipe, print the plan, and write nothing.")
    ] = False,
) -> None:
    """Train with back-translated text, for several rounds."""
    from onmt_npmi.backtranslation.pipeline import Pipeline
    from onmt_npmi.backtranslation.preflight import check_recipe, describe_plan
    from onmt_npmi.backtranslation.report import write_report
    from onmt_npmi.backtranslation.results import collect_results
    from onmt_npmi.jobs.runner import run_plan
    from onmt_npmi.jobs.slots import Hardware, is_first_rank
    from onmt_npmi.jobs.steps import Plan
    from onmt_npmi.systems.report import publish
    from onmt_npmi.systems.results import read_results
    from onmt_npmi.systems.training import parse_overrides

    if file.suffix == ".json":
        if dry_run:
            raise UserError(f"{file}: --dry-run takes a recipe, not its results")
        typer.echo(write_report(read_results(file, "backtranslate"), file))
        return
    pipeline = Pipeline(file, parse_overrides(overrides or []))
    plan = Plan(pipeline.steps())
    check_recipe(pipeline, plan)
    if dry_run:
        typer.echo(describe_plan(pipeline, plan))
        return
    outcome = run_plan(plan, Hardware(jobs=jobs, cpu_jobs=cpu_jobs))
    if is_first_rank():
        path, results = pipeline.recipe.out / f"{pipeline.name}.json", collect_results(pipeline, plan)
        typer.echo(publish(results, path, write_report))
        typer.echo(f"Wrote {path.with_suffix('.md')}, with .tex, .json and .png beside it.", err=True)
    outcome.exit_unless_complete()
