"""The results as Markdown."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import mean
from typing import Any

Result = dict[str, Any]

_SCORES = ("quality", "npmi", "cbmi", "mean_logprob")


def render(results: Sequence[Result]) -> str:
    sections = [
        _bleu(results, split) for split in ("valid", "test") if any(split in each for each in results)
    ]
    sections += [
        _detection(result, pairs)
        for result in results
        for pairs in ("training_pairs", "unseen_pairs")
        if pairs in result
    ]
    return "\n\n".join(sections)


def _bleu(results: Sequence[Result], split: str) -> str:
    scores = defaultdict(list)
    for result in sorted(results, key=lambda each: (each["pair"], each["mixture"], each["seed"])):
        if split in result:
            scores[result["pair"], result["mixture"], result["objective"]].append(result[split]["bleu"])
    rows = []
    for (pair, mixture, objective), seeds in scores.items():
        floor, ceiling = (scores.get((pair, mixture, name)) for name in ("ce", "oracle"))
        gap = mean(ceiling) - mean(floor) if floor and ceiling else 0
        recovered = f"{(mean(seeds) - mean(floor)) / gap:.0%}" if gap > 0 else ""
        rows.append([pair, mixture, objective, f"{mean(seeds):.2f}", ", ".join(map(str, seeds)), recovered])
    return _table(f"BLEU on {split}", ["Pair", "Noise", "Objective", "Mean", "Seeds", "Recovered"], rows)


def _detection(result: Result, pairs: str) -> str:
    rows = (
        [kind, *("" if kind == "clean" else f"{row[name]:.3f}" for name in _SCORES), f"{row['flagged']:.1%}"]
        for kind, row in result[pairs].items()
    )
    title = (
        f"AUROC on {pairs.replace('_', ' ')}: {result['pair']}, {result['mixture']}, {result['objective']}"
    )
    return _table(title, ["Kind", *_SCORES, "quality < 0.5"], rows)


def _table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join([f"## {title}", "", *(f"| {' | '.join(cells)} |" for cells in lines)])
