"""One training run, and all that is measured on it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import sacrebleu
import torch
import yaml
from scipy.stats import mannwhitneyu

from benchmarks.noise.corpora import LABELS, training_pairs, unseen_pairs
from benchmarks.noise.generator import CLEAN, LabelledPair
from onmt_npmi.checkpoints.run import Run
from onmt_npmi.cleaning.cleaning_run import Cleaning, clean_corpus
from onmt_npmi.cleaning.corpus import Corpus
from onmt_npmi.cleaning.scorer import PairScorer, Scoring
from onmt_npmi.datasets.downloads import Store
from onmt_npmi.objectives.registry import find_objective
from onmt_npmi.text.lines import read_lines
from onmt_npmi.training import launch
from onmt_npmi.translation.translator import Decoding, Translator

_ORACLE = f"{Path(__file__).with_name('oracle.py')}:Oracle"
_BEAM_SIZES = (
    1,
    5,
)  # a beam finds the short and copied outputs that noise has made likely; greedy search may not

PUBLISHED = [
    *(f"de-en,noisy,{objective},1" for objective in ("robust", "ce", "oracle", "truncation", "npmi")),
    *(f"de-en,clean,{objective},1" for objective in ("robust", "ce")),
    *(f"de-en,noisy,{objective},{seed}" for seed in (2, 3) for objective in ("robust", "ce")),
]


class Trial(NamedTuple):
    pair: str
    mixture: str
    objective: str
    seed: str

    def __str__(self) -> str:
        return ",".join(self)


@dataclass(frozen=True, kw_only=True)
class Setting:
    store: Store
    work: Path
    noise_seed: int
    steps: int | None
    splits: tuple[str, ...]  # to translate
    flags: tuple[str, ...]  # of onmt_train

    def describe(self) -> dict[str, Any]:
        """What all trials in one file of results have in common."""
        return {
            "noise_seed": self.noise_seed,
            "steps": self.steps,
            "splits": [*self.splits],
            "flags": [*self.flags],
        }

    def corpus(self, trial: Trial) -> Path:
        return self.work / f"{trial.pair}-{trial.mixture}-{self.noise_seed}-{self.steps or 'recipe'}"


def measure(trial: Trial, setting: Setting) -> dict[str, Any]:
    """Takes over this process's output, so call it in a process of its own."""
    corpus = setting.corpus(trial)
    folder = corpus / f"{Path(trial.objective).name}-{trial.seed}"
    folder.mkdir(exist_ok=True)
    torch.set_num_threads(1)
    with (folder / "log.txt").open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)

    treatment, _, objective = trial.objective.rpartition("+")
    objective = _ORACLE if objective == "oracle" else objective
    run = Run(folder / "model")
    flags = [
        "-config",
        _config(corpus, folder, treatment),
        "-save_model",
        run.prefix,
        "-resume",
        "-seed",
        trial.seed,
    ]
    flags += ["-objective", objective, *(["-oracle_labels", corpus / LABELS] * (objective == _ORACLE))]
    flags += ["-valid_steps", 10**9, "-keep_best", 0, "-keep_checkpoint", 1, "-num_workers", 0]
    launch.train([*map(str, flags), *setting.flags])

    steps, checkpoint = run.checkpoints().popitem()
    hardware = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    result = {**trial._asdict(), "steps": steps, "hardware": hardware, "bleu": {}, "length_ratio": {}}
    if len(find_objective(objective).language_models) == 2 and trial.seed == "1":
        scorer = PairScorer.load(checkpoint, scoring=Scoring(batch_tokens=32768))
        result["training_pairs"] = _detection(scorer, training_pairs(corpus))
        result["unseen_pairs"] = _detection(
            scorer, unseen_pairs(setting.store, trial.pair, setting.noise_seed)
        )
    for split, beam_size in product(setting.splits, _BEAM_SIZES):
        # A search waits for the device at every token, which is slow on a GPU that many runs share.
        translator = Translator.load(checkpoint, Decoding(beam_size=beam_size), device="cpu")
        outputs = list(translator.translate(read_lines(corpus / f"{split}.src")))
        bleu = sacrebleu.corpus_bleu(outputs, [list(read_lines(corpus / f"{split}.tgt"))])
        result["bleu"][f"{split}, beam {beam_size}"] = round(bleu.score, 2)
        result["length_ratio"][f"{split}, beam {beam_size}"] = round(bleu.ratio, 3)
    return result


def _config(corpus: Path, folder: Path, treatment: str) -> Path:
    """`clean+ce` trains on the pairs that `clean` keeps, and `weights+robust` on all, weighted by its scores."""
    if not treatment:
        return corpus / "train.yaml"
    out, config = folder / "clean", yaml.safe_load((corpus / "train.yaml").read_bytes())
    changes = {
        "clean": {"path_src": str(out / "kept.src"), "path_tgt": str(out / "kept.tgt")},
        "weights": {"path_weights": str(out / "scores.tsv")},
    }
    config["data"]["train"] |= changes[treatment]
    clean_corpus(Corpus.open(corpus / "train.src", corpus / "train.tgt"), out, Cleaning())
    (folder / "train.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
    return folder / "train.yaml"


def _detection(scorer: PairScorer, pairs: Sequence[LabelledPair]) -> dict[str, dict[str, float]]:
    """For each kind: the share whose quality is under 0.5, and each score's AUROC against clean pairs."""
    scored = [
        (score, pair.kind)
        for pair, score in zip(pairs, scorer.score(pair[:2] for pair in pairs), strict=True)
        if score.scored
    ]
    kinds = np.array([kind for _, kind in scored])
    scores = {name: np.array([getattr(s, name) for s, _ in scored]) for name in ("quality", "npmi", "cbmi")}
    scores["mean_logprob"] = np.array([s.tm_logprob / (s.target_length + 1) for s, _ in scored])
    return {
        kind: {
            "flagged": round(float((scores["quality"][kinds == kind] < 0.5).mean()), 4),
            **{
                name: _auroc(values[kinds == CLEAN], values[kinds == kind]) for name, values in scores.items()
            },
        }
        for kind in sorted(set(kinds.tolist()))
    }


def _auroc(clean: np.ndarray, noisy: np.ndarray) -> float:
    return round(float(mannwhitneyu(clean, noisy).statistic) / (len(clean) * len(noisy)), 4)
