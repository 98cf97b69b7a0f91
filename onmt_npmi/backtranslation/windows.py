"""Slides a window over a run's checkpoints, and finds the best average on validation data."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from onmt_npmi.backtranslation.judging import Judge, Window, original_languages
from onmt_npmi.checkpoints.run import Run
from onmt_npmi.errors import UserError
from onmt_npmi.files import write_json
from onmt_npmi.jobs.fingerprints import pin_name
from onmt_npmi.jobs.steps import read_json
from onmt_npmi.systems.steps import AVERAGE, HYPOTHESES, Engine, HeldOut, load_translator, write_lines
from onmt_npmi.translation.decoding import Decoding

CHOICE = "choice.json"


def require_original_languages(valid: HeldOut) -> None:
    if not original_languages(valid.read()):
        raise UserError(
            f"{valid.ref[0]}: translationese tuning needs a validation set with several original languages, "
            "as WMT's SGML and XML or a docs file give them"
        )


def slide(checkpoints: Sequence[Path], size: int) -> list[list[Path]]:
    """Every `size` consecutive checkpoints; all of them together if there are fewer."""
    return [list(checkpoints[start : start + size]) for start in range(max(len(checkpoints) - size, 0) + 1)]


def best(windows: Iterable[Window], language: str | None = None) -> Window:
    """On the whole validation set, or on the text first written in `language`. The later wins a tie."""
    return max(
        windows, key=lambda each: (each.by_original_language[language] if language else each.bleu, each.steps)
    )


def count_novel(average: Window, singles: Iterable[Window]) -> int:
    """The average's translations that none of its own checkpoints gave."""
    own = [single.translations for single in singles if single.steps[0] in average.steps]
    return sum(line not in others for line, *others in zip(average.translations, *own, strict=True))


def describe_steps(steps: Sequence[int]) -> str:
    return f"step {steps[0]}" if len(steps) == 1 else f"steps {steps[0]} to {steps[-1]}"


def describe_mix(blocks: Sequence[str | None]) -> str:
    """Empty outside the block regime."""
    counts = Counter(filter(None, blocks))
    return f"{counts['authentic']} authentic, {counts['synthetic']} synthetic" if counts else ""


def model_for(language: str | None, model: Path) -> Path:
    """Where the average for one original language lies, beside the overall one."""
    return (
        model.with_suffix(f".{re.sub(r'[^A-Za-z0-9-]', '_', language)}{model.suffix}") if language else model
    )


@pin_name("try_windows")
def try_windows(folder: Path, *, run: Path, size: int, part: int, parts: int, judge: Judge) -> None:
    """A step: one part of the search. A restart keeps the windows that are done."""
    every = slide(list(Run.find(run).checkpoints().values()), size)
    own = every[part * len(every) // parts : (part + 1) * len(every) // parts]
    files = {folder / f"window-{paths[-1].stem}.json": paths for paths in own}
    left = {file: paths for file, paths in files.items() if not file.exists()}
    for file, window in zip(left, judge(list(left.values())), strict=True):
        write_json(file, asdict(window))


def read_windows(parts: Iterable[Path]) -> list[Window]:
    windows = (Window(**read_json(path)) for part in parts for path in part.glob("window-*.json"))
    return sorted(windows, key=lambda window: window.steps)


@pin_name("keep_best")
def keep_best(folder: Path, *, run: Path, parts: Sequence[Path]) -> None:
    """A step: write the best average, and the best for each original language."""
    from onmt_npmi.checkpoints.average import write_average

    windows, checkpoints = read_windows(parts), Run.find(run).checkpoints()
    choice = []
    for language in (None, *windows[0].by_original_language):
        window, model = best(windows, language), model_for(language, folder / AVERAGE)
        write_average([checkpoints[step] for step in window.steps], model)
        figures = {key: value for key, value in asdict(window).items() if key != "translations"}
        choice.append({"original_language": language, "file": model.name, **figures})
    write_json(folder / CHOICE, choice)


@pin_name("translate_by_language")
def translate_by_language(
    folder: Path, *, model: Path, held_out: HeldOut, decoding: Decoding, engine: Engine
) -> None:
    """A step: each line goes to the average for its original language or, lacking one, to the overall one."""
    segments = held_out.read()
    rows = defaultdict(list)
    for row, segment in enumerate(segments):
        own = model_for(segment.original_language, model)
        rows[own if own.exists() else model].append(row)
    lines: dict[int, str] = {}
    for path, share in rows.items():
        outputs = load_translator(path, decoding, engine).translate(
            segments[row].source or "" for row in share
        )
        lines.update(zip(share, outputs, strict=True))
    write_lines(folder / HYPOTHESES, (lines[row] for row in range(len(segments))))
