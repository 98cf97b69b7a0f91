"""Results as Markdown and LaTeX."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from onmt_npmi.evaluation.settings import METRICS
from onmt_npmi.evaluation.significance import SIGNIFICANCE
from onmt_npmi.experiments.results import Results

_MARKS = {
    "p_segments": ("*", "paired randomisation over segments"),
    "p_seeds": ("†", "Welch's t-test over seeds"),
}
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "[": "{[}",
        "±": r"$\pm$",
        "*": "$^*$",
        "†": r"$^\dagger$",
    },
}


@dataclass(frozen=True, kw_only=True)
class Table:
    lines: list[list[str]]  # the heading, then the rows
    notes: Sequence[str] = ()

    def markdown(self) -> str:
        heading, *rows = cells = [[_escape_markdown(cell) for cell in line] for line in self.lines]
        widths = [max(4, *map(len, column)) for column in zip(*cells, strict=True)]
        rule = ["-" * width for width in widths]
        padded = (map(str.ljust, line, widths) for line in (heading, rule, *rows))
        table = "".join(f"| {' | '.join(line)} |\n" for line in padded)
        return (
            "\n".join([table, "".join(f"- {_escape_markdown(note)}\n" for note in self.notes)]).strip() + "\n"
        )

    def latex(self) -> str:
        heading, *rows = (" & ".join(map(_escape_latex, line)) + r" \\" for line in self.lines)
        columns = "l" * len(self.lines[0])
        return "\n".join(
            [
                r"% Needs \usepackage{booktabs}.",
                *(f"% {' '.join(note.split())}" for note in self.notes),
                *(rf"\begin{{tabular}}{{{columns}}}", r"\toprule", heading, r"\midrule", *rows),
                *(r"\bottomrule", r"\end{tabular}", ""),
            ]
        )


def score_table(results: Results, columns: dict[str, list[str]]) -> Table:
    """`columns` come between the names and the scores."""
    rows = results["rows"]
    scored = list(
        dict.fromkeys(
            (split, metric) for row in rows for split, found in row["summary"].items() for metric in found
        )
    )
    columns = {"system": [row["name"] for row in rows], **columns}
    marks = set()
    for split, metric in scored:
        summaries = [row["summary"].get(split, {}).get(metric) for row in rows]
        columns[f"{split} {METRICS[metric]}"] = [_cell(summary) for summary in summaries]
        marks |= {key for summary in summaries for key in _MARKS if summary and summary[key] is not None}
    notes = ["Mean ± standard error over seeds."] if any(len(row["runs"]) > 1 for row in rows) else []
    notes += [
        f"{mark} differs from {rows[0]['name']} at p < {SIGNIFICANCE} by {test}."
        for key, (mark, test) in _MARKS.items()
        if key in marks
    ]
    notes += _signatures(results["signatures"])
    notes += [f"{METRICS[name]} is left out: {cause}" for name, cause in results["unavailable"].items()]
    return Table(lines=[list(columns), *map(list, zip(*columns.values(), strict=True))], notes=notes)


def _signatures(by_split: dict[str, dict[str, str]]) -> Iterator[str]:
    """One for each metric, unless the splits differ, as they do in their number of references."""
    for metric, title in METRICS.items():
        texts = {split: found[metric] for split, found in by_split.items() if metric in found}
        if len(distinct := set(texts.values())) == 1:
            yield f"{title}: {distinct.pop()}"
        else:
            yield from (f"{split} {title}: {text}" for split, text in texts.items())


def _cell(summary: dict[str, Any] | None) -> str:
    if not summary:
        return "-"
    error = "" if summary["standard_error"] is None else f" ± {summary['standard_error']:.2f}"
    marks = (
        mark for key, (mark, _) in _MARKS.items() if summary[key] is not None and summary[key] < SIGNIFICANCE
    )
    return f"{summary['mean']:.2f}{error}{''.join(marks)}"


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\|*_`\[]|<(?! )|&(?! ))", r"\\\1", " ".join(text.split()))


def _escape_latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
