"""`onmt-npmi experiment`."""

from pathlib import Path
from typing import Annotated

import typer

Jobs = Annotated[
    int | None, typer.Option(min=1, help="Jobs at once; several may share a GPU. Default: one for each GPU.")
]
CpuJobs = Annotated[int, typer.Option(min=0, help="Further jobs, on the CPU, for all that is not training.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="A training key for every run, such as cuda_graphs=true."
    ),
]


def command(
    files: Annotated[
        list[Path], typer.Argument(help="Experiment files; or results (.json), to redraw their tables.")
    ],
    jobs: Jobs = None,
    cpu_jobs: CpuJobs = 0,
    overrides: Overrides = None,
) -> None:
    """Train variants x seeds, and compare them in a table."""
    from onmt_npmi.experiments.experiment import Experiment
    from onmt_npmi.experiments.report import write_report
    from onmt_npmi.jobs.runner import run_plan
    from onmt_npmi.jobs.slots import Hardware, is_first_rank
    from onmt_npmi.jobs.steps import Plan
    from onmt_npmi.systems.preflight import check_training_keys
    from onmt_npmi.systems.report import publish
    from onmt_npmi.systems.results import read_results
    from onmt_npmi.systems.training import parse_overrides

    stored = {path: read_results(path, "experiment") for path in files if path.suffix == ".json"}
    changes = parse_overrides(overrides or [])
    experiments = [Experiment(path, changes) for path in files if path not in stored]
    plan = Plan(step for experiment in experiments for step in experiment.steps())
    sources = [*(path for path in files if path not in stored), *(each.design.config for each in experiments)]
    check_training_keys(plan, sources)
    outcome = run_plan(plan, Hardware(jobs=jobs, cpu_jobs=cpu_jobs))
    if is_first_rank():
        tables = {path: write_report(results, path) for path, results in stored.items()}
        for experiment in experiments:
            path = experiment.design.out / f"{experiment.name}.json"
            tables[path] = publish(experiment.results(plan), path, write_report)
        for path, table in tables.items():
            typer.echo(table)
            typer.echo(f"Wrote {path.with_suffix('.md')}, with .tex, .json and .png beside it.", err=True)
    outcome.exit_unless_complete()
