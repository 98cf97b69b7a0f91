"""Finished runs, summed up as the JSON that every table and plot is made from."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from onmt_npmi.errors import UserError
from onmt_npmi.evaluation.evaluate import MEASURES
from onmt_npmi.evaluation.measurement import Texts, percent
from onmt_npmi.evaluation.settings import ADEQUACY_METRICS, METRICS, RANKING_METRICS, EvaluationSettings
from onmt_npmi.evaluation.significance import Scorer, paired_p_value
from onmt_npmi.jobs.steps import read_json

RESULTS_VERSION = 1

Results = dict[str, Any]  # docs/formats.md lists its keys
Run = dict[str, Any]

_DEFAULT_METRICS = ("bleu", "chrf")
_CURVE_KEYS = ("step", "bleu", "npmi", "c", "perplexity")


def with_default_metrics(settings: EvaluationSettings) -> EvaluationSettings:
    return replace(settings, metrics=settings.metrics or _DEFAULT_METRICS)


def read_curve(history: Path) -> dict[str, list[float | None]]:
    validations = read_json(history)["validations"] if history.exists() else []
    keys = [*_CURVE_KEYS, *(key for key in RANKING_METRICS if any(key in entry for entry in validations))]
    return {key: [entry.get(key) and round(entry[key], 4) for entry in validations] for key in keys}


def compare(kind: str, name: str, rows: Sequence[dict[str, Any]], settings: EvaluationSettings) -> Results:
    """Give each row a `summary`: split -> metric -> its mean, and its tests against the first row."""
    baseline = rows[0]["runs"]
    for row in rows:
        runs = row["runs"]
        row["summary"] = {
            split: {
                metric: _summarise(runs, baseline, split, metric, settings)
                for metric in METRICS
                if _have(runs, split, metric)
            }
            for split in (runs[0]["scores"] if runs else ())
        }
    notes: dict[str, Any] = {"signatures": {}, "unavailable": {}}
    warnings: set[str] = set()
    for run in (run for row in rows for run in row["runs"]):
        del run["statistics"]
        for key, note in notes.items():
            note.update(run.pop(key))
        warnings.update(run.pop("warnings", ()))
    notes |= {"warnings": sorted(warnings)} if warnings else {}
    return {"version": RESULTS_VERSION, "kind": kind, "name": name, **notes, "rows": list(rows)}


def read_results(path: Path, kind: str) -> Results:
    results = read_json(path)
    if (
        not isinstance(results, dict)
        or results.get("kind") != kind
        or not {"version", "rows"} <= results.keys()
    ):
        raise UserError(f"{path}: not the results that `onmt-npmi {kind}` writes")
    if results["version"] > RESULTS_VERSION:
        raise UserError(f"{path}: format {results['version']} needs a newer onmt-npmi")
    return results


def _have(runs: Sequence[Run], split: str, metric: str) -> bool:
    return bool(runs) and all(metric in run["scores"][split] for run in runs)


def _summarise(
    runs: Sequence[Run], baseline: Sequence[Run], split: str, metric: str, settings: EvaluationSettings
) -> dict[str, float | None]:
    values = [run["scores"][split][metric] for run in runs]
    summary = {
        "mean": fmean(values),
        "standard_error": stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None,
        "p_segments": None,
        "p_seeds": None,
    }
    if runs is not baseline and _have(baseline, split, metric):
        # A segment's translations by different seeds are not independent, so they are swapped together.
        own, other = (
            np.mean([run["statistics"][split][metric] for run in each], 0) for each in (runs, baseline)
        )
        if own.shape == other.shape:  # a variant may have a validation set of its own
            score = _scorer(metric, settings)
            summary["p_segments"] = paired_p_value(own, other, score, settings.resamples, settings.seed)
            summary["p_seeds"] = _welch(values, [run["scores"][split][metric] for run in baseline])
    return summary


def _welch(values: Sequence[float], baseline: Sequence[float]) -> float | None:
    from scipy.stats import ttest_ind_from_stats

    if min(len(values), len(baseline)) < 2 or stdev(values) == stdev(baseline) == 0:
        return None
    own, other = ((fmean(each), stdev(each), len(each)) for each in (values, baseline))
    return float(ttest_ind_from_stats(*own, *other, equal_var=False).pvalue)


def _scorer(metric: str, settings: EvaluationSettings) -> Scorer:
    """A metric's way from summed statistics to a score, which depends on no text."""
    if metric in ("comet", *ADEQUACY_METRICS):
        return percent
    texts = Texts(sources=["a"], references=[["a"]], systems={"system": ["a"]})
    return MEASURES[metric](texts, settings).score
