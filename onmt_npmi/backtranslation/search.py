"""The window search on any run, outside the pipeline."""

from dataclasses import dataclass
from pathlib import Path

from onmt_npmi.backtranslation import windows
from onmt_npmi.backtranslation.judging import Judge, Window, original_languages
from onmt_npmi.checkpoints.average import write_average
from onmt_npmi.checkpoints.run import Run, refuse_checkpoint_name
from onmt_npmi.checkpoints.stored import StoredModel
from onmt_npmi.errors import UserError
from onmt_npmi.evaluation.settings import METRICS
from onmt_npmi.files import sole_writer
from onmt_npmi.systems.steps import HeldOut
from onmt_npmi.systems.tables import Table


@dataclass(frozen=True, kw_only=True)
class Choice:
    model: Path
    original_language: str | None
    window: Window
    novel: int
    metric: str = "BLEU"

    def describe(self) -> str:
        window, language = self.window, self.original_language
        where = f" on the text first written in {language}" if language else ""
        mix = f" ({mix})" if (mix := windows.describe_mix(window.blocks)) else ""
        return (
            f"Wrote {self.model}: {windows.describe_steps(window.steps)}{mix}, "
            f"{self.metric} {window.by_original_language.get(language or '', window.bleu):.2f}{where}. "
            f"{self.novel:,} of its {len(window.translations):,} translations are novel."
        )


def own_validation_set(run: Run) -> HeldOut:
    """The one that the run trained with."""
    opt = StoredModel(run.last(1)[0]).config
    corpus = corpora.get("valid", {}) if isinstance(corpora := getattr(opt, "data", None), dict) else {}
    if not corpus.get("path_tgt"):
        raise UserError(f"{run.prefix}: was trained without a validation set; give one with --src and --ref")
    for path in (corpus["path_src"], corpus["path_tgt"]):
        if not Path(path).is_file():
            raise UserError(
                f"{path}: the run's validation file is not there; run from the folder in which training ran, "
                "or give --src and --ref"
            )
    encoding = corpus.get("encoding", getattr(opt, "encoding", "utf-8"))
    return HeldOut(src=Path(corpus["path_src"]), ref=[Path(corpus["path_tgt"])], encoding=encoding)


def search_run(
    run: Run, size: int, judge: Judge, out: Path, *, translationese: bool = False
) -> tuple[Table, list[Choice]]:
    """Write the best average as `out` and, with `translationese`, one for each original language."""
    checkpoints = run.checkpoints()
    if len(checkpoints) < size:
        raise UserError(
            f"{run.prefix}: a window takes {size} checkpoints, but the run has {len(checkpoints)}"
        )
    if translationese:
        windows.require_original_languages(judge.valid)
    languages = list(original_languages(judge.valid.read()))
    tuned = (None, *(languages if translationese else ()))
    inputs = {path.resolve() for path in (*judge.valid.files(), *checkpoints.values(), run.history_path)}
    for language in tuned:  # before the search, which can take long
        model = windows.model_for(language, out)
        if model.is_dir() or model.resolve() in inputs:
            raise UserError(f"{model}: is a folder or one of the inputs; name another file with --out")
        refuse_checkpoint_name(model)

    metric = METRICS[judge.metric]
    with sole_writer(out):
        tried = list(judge(windows.slide(list(checkpoints.values()), size)))
        chosen = {language: windows.best(tried, language) for language in tuned}
        steps = sorted({step for window in chosen.values() for step in window.steps})
        singles = list(judge([[checkpoints[step]] for step in steps]))
        choices = []
        for language, window in chosen.items():
            model = windows.model_for(language, out)
            write_average([checkpoints[step] for step in window.steps], model)
            novel = windows.count_novel(window, singles)
            choices.append(
                Choice(model=model, original_language=language, window=window, novel=novel, metric=metric)
            )

    lines = [["checkpoints", "blocks", metric, *(f"originally {language}" for language in languages)]]
    for window in tried:
        scores = (f"{bleu:.2f}" for bleu in (window.bleu, *window.by_original_language.values()))
        lines.append(
            [windows.describe_steps(window.steps), windows.describe_mix(window.blocks) or "-", *scores]
        )
    return Table(lines=lines), choices
