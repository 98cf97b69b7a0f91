"""What the finished steps show, as the JSON that the tables and the figure are made from."""

from pathlib import Path
from typing import Any

from onmt_npmi.backtranslation.judging import Window
from onmt_npmi.backtranslation.pipeline import Model, Pipeline, System
from onmt_npmi.backtranslation.synthesis import COUNTS
from onmt_npmi.backtranslation.windows import CHOICE, count_novel, read_windows
from onmt_npmi.jobs.steps import Plan, read_json
from onmt_npmi.systems.results import Results, compare
from onmt_npmi.systems.steps import AVERAGE, read_scores


def collect_results(pipeline: Pipeline, plan: Plan) -> Results:
    out, size = pipeline.recipe.out, pipeline.recipe.window

    def finished(*folders: Path) -> bool:
        return all(folder in plan.steps and plan.is_finished(plan.steps[folder]) for folder in folders)

    def searched(model: Model, size: int) -> list[Window]:
        return read_windows(model.search(size)) if finished(*model.search(size)) else []

    def chosen(model: Model, size: int) -> dict[str, Any]:
        choice = read_json(model.best(size) / CHOICE) if finished(model.best(size)) else []
        return {"model": str((model.best(size) / AVERAGE).relative_to(out)), "chosen": choice}

    def row(name: str, system: System) -> dict[str, Any]:
        runs = [read_scores(system.evaluations)] if finished(*system.evaluations.values()) else []
        entry = {
            "name": name,
            "round": system.model.round,
            "runs": runs,
            **chosen(system.model, system.window),
        }
        # The overall choice comes first, and then one for each original language.
        entry["chosen"] = entry["chosen"][1:] if system.rung.translationese else entry["chosen"][:1]
        return entry

    plotted: dict[Path, tuple[str, Model]] = {}
    for name, system in pipeline.systems.items():
        plotted.setdefault(system.model.folder, (name, system.model))
    rows = [row(name, system) for name, system in pipeline.systems.items()]
    return compare("backtranslate", pipeline.name, rows, pipeline.evaluation) | {
        "window": size,
        **({} if pipeline.metric == "bleu" else {"ranked_by": pipeline.metric}),
        "curves": [
            {"name": name, "round": model.round, **_curve(searched(model, 1), searched(model, size))}
            for name, model in plotted.values()
        ],
        "reverse_models": [
            {"name": f"{pipeline.direction(False)}, round {model.round}", **chosen(model, size)}
            for model in pipeline.models
            if not model.forward and model.folder.name == "main"
        ],
        **{
            key: {
                str(folder.relative_to(out)): read_json(folder / COUNTS)
                for folder in folders
                if finished(folder)
            }
            for key, folders in (
                ("monolingual", pipeline.monolingual.values()),
                ("corpora", pipeline.corpora.values()),
            )
        },
    }


def _curve(singles: list[Window], averages: list[Window]) -> dict[str, Any]:
    """An average stands at its last checkpoint's step."""
    return {
        "segments": len(singles[0].translations) if singles else None,
        "single": {
            "step": [single.steps[-1] for single in singles],
            "block": [single.blocks[-1] for single in singles],
            "bleu": [round(single.bleu, 2) for single in singles],
        },
        "averaged": {
            "step": [average.steps[-1] for average in averages],
            "bleu": [round(average.bleu, 2) for average in averages],
            "novel": [count_novel(average, singles) for average in averages] if singles else [],
        },
    }
