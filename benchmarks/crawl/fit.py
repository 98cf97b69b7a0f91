"""Fit the weights of `clean` on the Czech and Spanish labels: python -m benchmarks.crawl.fit DATA"""

import json
import random
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import torch
import typer
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks.crawl.corpora import BAD, GENERAL, GOOD, TUNING, CachedLabse, Crawl
from benchmarks.noise.generator import Row, add_noise
from onmt_npmi.cleaning.corpus_judge import CorpusJudge
from onmt_npmi.cleaning.sampling import draw_sample
from onmt_npmi.quality.checks import WEIGHTS_FILE, Weights, deviations
from onmt_npmi.quality.separation import auroc
from onmt_npmi.quality.text.reader import Reader, Readings
from onmt_npmi.quality.verdict import log_odds

START = {
    "language": {"bias": 0.5, "crossed": 0.2, "odd": 0.1, "foreign": 0.2},
    "misaligned": {"bias": 1.5, "npmi": -0.1, "missing": 0.2, "unknown": 0, "capitals": 0},
    "length": {"bias": 0.3, "excess": 0.3},
    "numbers": {"bias": 0.5, "numbers": 2, "numbers_agree": 0},
    "names": {"bias": 0.5, "names": 0.5},
    "list": {"bias": 0, "commas": 0.3},
    "fragment": {"bias": 0.3, "starts_differ": 1, "ends_differ": 0.5},
}
# Of the valid pairs, broken ones included. It is under 5%, to leave room for languages that were not tuned on.
GOOD_LOST = 0.045

# The crawl has few plain faults, since it was filtered once already. Spoilt general text adds them.
SPOILT = "spoilt"
_KINDS = (
    "misaligned",
    "half_length",
    "omitted_head",
    "omitted_tail",
    "added_head",
    "added_tail",
    "cut_source",
)
_GENERAL_PAIRS = 1400  # of each language as they are, and as many spoilt
_SHARES = {(GOOD,): 1.0, (GENERAL,): 0.3, BAD: 1.0, (SPOILT,): 0.25}  # of the loss, before the prior
_DECAY, _ENCODER_DECAY = (
    2e-4,
    5e-3,
)  # towards the start. The encoder's sample is small, so its weights stay closer


class Examples(NamedTuple):
    signals: dict[str, np.ndarray]
    broken: np.ndarray
    labels: np.ndarray

    @classmethod
    def join(cls, parts: list[tuple[Readings, np.ndarray]]) -> "Examples":
        readings, labels = zip(*parts, strict=True)
        names = readings[0].standardised
        signals = {name: np.concatenate([each.standardised[name] for each in readings]) for name in names}
        return cls(signals, np.concatenate([each.broken for each in readings]), np.concatenate(labels))

    def odds(self, weights: Weights) -> np.ndarray:
        return log_odds(deviations(self.signals, weights)).numpy()

    def good_lost(self, weights: Weights) -> float:
        return float(((self.odds(weights) < 0) | self.broken)[self.labels == GOOD].mean())


def plain_examples(crawl: Crawl, work: Path) -> tuple[Readings, np.ndarray]:
    general = random.Random(1).sample(crawl.at(np.flatnonzero(crawl.labels == GENERAL)), 2 * _GENERAL_PAIRS)
    rows = [Row(*pair, "") for pair in general[:_GENERAL_PAIRS]]
    spoilt = [each[:2] for each in add_noise(rows, dict.fromkeys(_KINDS, 1 / len(_KINDS)), seed=1)]
    # A spoilt pair takes the place of its original, which would otherwise have taught the lexicon its words.
    replaced = dict(zip(general, spoilt, strict=False))
    reader = Reader([replaced.get(pair, pair) for pair in draw_sample(crawl.write(work))])
    labels = np.concatenate([crawl.labels[crawl.judged], np.repeat([SPOILT, GENERAL], _GENERAL_PAIRS)])
    return reader.read(crawl.at(crawl.judged) + spoilt + general[_GENERAL_PAIRS:]), labels


def encoder_examples(crawl: Crawl, work: Path) -> tuple[Readings, np.ndarray]:
    judge = CorpusJudge(draw_sample(crawl.write(work)), encoder=CachedLabse(work))
    return judge.read(crawl.at(crawl.encoder_sample)), crawl.labels[crawl.encoder_sample]


def fit(examples: Examples, start: Weights, prior: float, decay: float) -> Weights:
    """By likelihood, for a corpus with `prior` bad pairs for each good one."""
    good = np.isin(examples.labels, [GOOD, GENERAL])
    members = {labels: np.isin(examples.labels, labels) for labels in _SHARES}
    counts = sum(share * members[labels] / max(members[labels].sum(), 1) for labels, share in _SHARES.items())
    counts = torch.tensor(counts * np.where(good, 1, prior))
    keys = [(check, name) for check, signals in start.items() for name in signals]
    first = torch.tensor([start[check][name] for check, name in keys], dtype=torch.float64)
    values = first.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([values], max_iter=60, line_search_fn="strong_wolfe")

    def nested(flat):
        return {check: {name: flat[keys.index((check, name))] for name in start[check]} for check in start}

    def loss():
        optimiser.zero_grad()
        odds = log_odds(deviations(examples.signals, nested(values)))
        total = binary_cross_entropy_with_logits(odds, torch.tensor(good).double(), counts, reduction="sum")
        (total := total + decay * (values - first).square().sum()).backward()
        return total

    optimiser.step(loss)
    return nested([round(value, 3) for value in values.tolist()])


def calibrate(examples: Examples, start: Weights, decay: float) -> Weights:
    """With the highest prior at which the cut loses no more than GOOD_LOST."""
    for prior in (0.5, 0.4, 0.35, 0.3, 0.25, 0.2, 0.15, 0.1):
        weights = fit(examples, start, prior, decay)
        if examples.good_lost(weights) <= GOOD_LOST:
            break
    typer.echo(f"A prior of {prior} loses {examples.good_lost(weights):.1%} of the valid pairs.")
    return weights


def cross_validate(parts: list[tuple[Readings, np.ndarray]], start: Weights, decay: float) -> None:
    for language, own, other in zip(TUNING, parts, parts[::-1], strict=True):
        examples = Examples.join([own])
        odds = examples.odds(fit(Examples.join([other]), start, 0.3, decay))
        score = auroc(odds[examples.labels == GOOD], odds[np.isin(examples.labels, BAD)])
        typer.echo(f"{language}, with the other language's weights: AUROC {score:.3f}")


def main(
    data: Annotated[Path, typer.Argument(help="The folder with labelled.* and general.*")],
    work: Annotated[Path, typer.Option(help="For corpora, and the encoder's results.")] = Path("runs/crawl"),
    encoder: Annotated[bool, typer.Option(help="Fit the encoder's weights, from the plain ones.")] = False,
) -> None:
    crawls = [Crawl.read(data, language) for language in TUNING]
    stored = json.loads(WEIGHTS_FILE.read_bytes())
    if encoder:
        start = {
            **stored["plain"],
            "misaligned": {**stored["plain"]["misaligned"], "cosine": 1, "worst_token": 1},
        }
        parts = [encoder_examples(crawl, work) for crawl in crawls]
        stored["encoder"] = calibrate(Examples.join(parts), start, _ENCODER_DECAY)
    else:
        parts = [plain_examples(crawl, work) for crawl in crawls]
        cross_validate(parts, START, _DECAY)
        stored["plain"] = calibrate(Examples.join(parts), START, _DECAY)
    WEIGHTS_FILE.write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
