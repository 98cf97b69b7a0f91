"""Train on noisy Multi30k, and measure BLEU and the detection of each kind: python -m benchmarks.noise"""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from benchmarks.noise.corpora import write_corpus
from benchmarks.noise.tables import render
from benchmarks.noise.trials import PUBLISHED, Setting, Trial, measure
from onmt_npmi.datasets.downloads import Store
from onmt_npmi.files import write_json
from onmt_npmi.jobs.processes import ask


def main(
    trials: Annotated[
        list[str] | None,
        Argument(
            help="PAIR,MIXTURE,OBJECTIVE,SEED; by default, the docs'. OBJECTIVE may be clean+ce or weights+robust."
        ),
    ] = None,
    out: Annotated[Path, Option(help="The results; trials that it holds are skipped.")] = Path("noise.json"),
    work: Annotated[Path, Option(help="For corpora, checkpoints and logs.")] = Path("runs/noise"),
    data: Annotated[Path | None, Option(help="Multi30k's raw .gz files; by default, downloaded.")] = None,
    jobs: Annotated[int, Option(help="Trials at a time.")] = 1,
    steps: Annotated[int | None, Option(help="By default, the recipe's.")] = None,
    noise_seed: int = 1,
    split: Annotated[list[str] | None, Option(help="valid or test; by default both.")] = None,
    flags: Annotated[str, Option(help="More flags for onmt_train, such as '-cuda_graphs'.")] = "",
) -> None:
    store = Store(folder=data or work / "downloads", may_download=data is None, scratch=work)
    setting = Setting(
        store=store,
        work=work.absolute(),
        noise_seed=noise_seed,
        steps=steps,
        splits=tuple(split or ("valid", "test")),
        flags=tuple(shlex.split(flags)),
    )
    record = {"version": 1, "setting": setting.describe(), "trials": {}}
    earlier = json.loads(out.read_text(encoding="utf-8")) if out.exists() else record
    if earlier["setting"] != record["setting"]:
        raise typer.BadParameter(f"{out} holds trials with {earlier['setting']}; name another --out")
    results = earlier["trials"]
    to_do = [Trial(*name.split(",")) for name in trials or PUBLISHED if name not in results]
    corpora = {
        setting.corpus(trial): partial(
            write_corpus, store, trial.pair, trial.mixture, seed=noise_seed, steps=steps
        )
        for trial in to_do
    }

    failures = 0
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(ask, [partial(write, folder) for folder, write in corpora.items()]))
        running = {pool.submit(ask, partial(measure, trial, setting)): trial for trial in to_do}
        for future in as_completed(running):
            trial, error = running[future], future.exception()
            typer.echo(f"{trial}: {error or 'done'}", err=True)
            failures += error is not None
            if error is None:
                results[str(trial)] = future.result()
                write_json(out, record | {"trials": dict(sorted(results.items()))})
    typer.echo(render(list(results.values())))
    raise typer.Exit(failures > 0)


if __name__ == "__main__":
    typer.run(main)
