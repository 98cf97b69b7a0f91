"""Does reranking by NPMI help this checkpoint? The weight is chosen on the validation set alone.

python benchmarks/reranking.py --model M --valid SOURCE REFERENCE --test SOURCE REFERENCE
"""

import argparse
from pathlib import Path

import sacrebleu
from scipy.stats import spearmanr

from onmt_npmi.cleaning.reranking import ScoredHypothesis, rerank, translate_and_score
from onmt_npmi.cleaning.scorer import PairScorer
from onmt_npmi.errors import exit_on_user_error
from onmt_npmi.evaluation.evaluate import evaluate
from onmt_npmi.evaluation.settings import EvaluationSettings
from onmt_npmi.text.testsets import TestSet, read_test_set
from onmt_npmi.translation.translator import Decoding, Translator

WEIGHTS = (0, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16)

Beams = list[list[ScoredHypothesis]]


def choose(beams: Beams, weight: float) -> list[str]:
    return [rerank(beam, weight).hypothesis.text for beam in beams]


def tune(valid: TestSet, plain: list[str], beams: Beams) -> float:
    """Weight 0 is the longer search that fills the beam, so a gain over `plain` need not be NPMI's."""
    systems = {"plain": plain, **{str(weight): choose(beams, weight) for weight in WEIGHTS}}
    scores = evaluate(valid, systems, EvaluationSettings(metrics=["bleu", "chrf"], resamples=1)).scores
    print("| Weight | Validation BLEU | chrF |\n|---|---|---|")
    for name, score in scores.items():
        print(f"| {name} | {score['bleu'].value:.2f} | {score['chrf'].value:.2f} |")
    return max(WEIGHTS, key=lambda weight: scores[str(weight)]["bleu"].value)  # a tie goes to the smaller


def compare(test: TestSet, plain: list[str], reranked: list[str]) -> None:
    systems = {"plain": plain, "reranked": reranked}
    scores = evaluate(test, systems, EvaluationSettings(metrics=["bleu", "chrf"])).scores
    changed = sum(one != other for one, other in zip(plain, reranked, strict=True))
    print(f"It changes {changed} of {len(plain)} test translations.\n")
    print("| Test | Plain | Reranked | Difference (95% interval) | p |\n|---|---|---|---|---|")
    for metric, score in scores["reranked"].items():
        gap = score.difference
        print(
            f"| {metric} | {scores['plain'][metric].value:.2f} | {score.value:.2f} "
            f"| {gap.value:+.2f} ({gap.low:+.2f} to {gap.high:+.2f}) | {gap.p_value:.3f} |"
        )


def correlate(test: TestSet, beams: Beams) -> None:
    """How well each score tells good outputs from bad ones, without the reference."""
    best = [(beam[0], row) for beam, row in zip(beams, test.segments, strict=True) if beam[0].score.scored]
    chrf = [sacrebleu.sentence_chrf(each.hypothesis.text, row.references).score for each, row in best]
    signals = {
        "NPMI": [each.score.npmi for each, _ in best],
        "the search's score": [each.hypothesis.score for each, _ in best],
    }
    print("\nSpearman correlation with sentence chrF, on the test set:")
    for name, values in signals.items():
        print(f"  {name}: {spearmanr(values, chrf).statistic:.3f}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    for name in ("--valid", "--test"):
        parser.add_argument(name, type=Path, nargs=2, metavar=("SOURCE", "REFERENCE"), required=True)
    parser.add_argument("--beam-size", type=int, default=Decoding.beam_size)
    parser.add_argument("--device", default="auto")
    args = parser.parse_args(arguments)
    valid, test = (read_test_set(src=source, refs=[ref]) for source, ref in (args.valid, args.test))
    valid_sources, test_sources = ([segment.source for segment in each.segments] for each in (valid, test))

    scorer = PairScorer.load(args.model, args.device)
    plain, whole_beam = (
        Translator.load(args.model, Decoding(beam_size=args.beam_size, n_best=n_best), args.device)
        for n_best in (1, args.beam_size)
    )
    valid_beams = list(translate_and_score(whole_beam, scorer, valid_sources))
    weight = tune(valid, list(plain.translate(valid_sources)), valid_beams)
    print(f"\nValidation BLEU chooses --rerank {weight}.")
    beams = list(translate_and_score(whole_beam, scorer, test_sources))
    if weight:
        compare(test, list(plain.translate(test_sources)), choose(beams, weight))
    else:
        print("Reranking does not help this checkpoint.")
    correlate(test, beams)


if __name__ == "__main__":
    with exit_on_user_error():
        main()
