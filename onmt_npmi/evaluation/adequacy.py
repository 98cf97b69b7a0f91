"""Whether an output says what its source says, as a multilingual encoder sees it. None of this is COMET.

The references set the bars, so that no number belongs to one encoder, and no system moves another's score.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from onmt_npmi.errors import UserError
from onmt_npmi.evaluation.measurement import Measurement, Texts, percent
from onmt_npmi.evaluation.settings import DEFAULT_ENCODER, EvaluationSettings
from onmt_npmi.progress import track

if TYPE_CHECKING:
    from onmt_npmi.evaluation.encoder import Encoder, Match

TAIL = 0.05  # of the references' tokens, and of unrelated pairs
LEAST_SEGMENTS = 20  # for such a tail to exist

_WINDOW = 256  # segments whose vectors are held at once
_REFERENCE, _UNRELATED = 0, 1  # among the systems' names


class Bars(NamedTuple):
    """Cosines."""

    source: float  # a source token whose best match is lower was omitted
    target: float  # an output's was added
    sentence: float  # unrelated pairs reach it, so an output under it is hallucinated

    @classmethod
    def of(cls, references: "Sequence[Match]", unrelated: "Sequence[Match]") -> "Bars":
        return cls(
            source=float(np.quantile(np.concatenate([each.source for each in references]), TAIL)),
            target=float(np.quantile(np.concatenate([each.target for each in references]), TAIL)),
            sentence=float(np.quantile([each.sentence for each in unrelated], 1 - TAIL)),
        )

    def sums(self, match: "Match") -> dict[str, tuple[float, int]]:
        """Each metric's sum for one segment, and what it is a sum over."""
        return {
            "similarity": (match.sentence, 1),
            "omitted": ((match.source < self.source).sum(), len(match.source)),
            "added": ((match.target < self.target).sum(), len(match.target)),
            "hallucinated": (len(match.target) > 0 and match.sentence <= self.sentence, 1),
        }


def measure_adequacy(texts: Texts, settings: EvaluationSettings) -> dict[str, Measurement]:
    if texts.sources is None:
        raise UserError("it needs the source: add --src")
    references = [own[0] if own else "" for own in texts.references_by_segment()]
    if sum(map(_has_text, texts.sources, references)) < LEAST_SEGMENTS:
        raise UserError(f"it needs {LEAST_SEGMENTS} segments or more, whose references set its bars")
    from onmt_npmi.evaluation.encoder import Encoder  # which imports torch

    name = settings.encoder or DEFAULT_ENCODER
    encoder = Encoder.load(name, None if settings.device == "auto" else settings.device)
    matches = defaultdict(list)
    for key, match in _match(encoder, texts.sources, references, texts.systems):
        matches[key].append(match)
    bars = Bars.of(matches[_REFERENCE], matches[_UNRELATED])
    counts = {system: list(map(bars.sums, matches[system])) for system in texts.systems}
    signatures = {
        "similarity": "the sentences' cosine",
        "omitted": f"source tokens matched under {bars.source:.3f}",
        "added": f"output tokens matched under {bars.target:.3f}",
        "hallucinated": f"a cosine of {bars.sentence:.3f} or less",
    }
    return {
        metric: Measurement(
            statistics={
                system: np.array([row[metric] for row in rows], float) for system, rows in counts.items()
            },
            score=percent,
            signature=f"{rule}|encoder:{name}",
        )
        for metric, rule in signatures.items()
    }


def _match(
    encoder: "Encoder", sources: Sequence[str], references: list[str], systems: Mapping[str, Sequence[str]]
) -> "Iterator[tuple[str | int, Match]]":
    for start in track(range(0, len(sources), _WINDOW), "Encoding", unit="windows"):
        rows = range(start, min(start + _WINDOW, len(sources)))
        whole = [row for row in rows if _has_text(sources[row], references[row])]
        half = len(whole) // 2  # neighbours are often related
        others = whole[half:] + whole[:half] if half else []
        labelled: list[tuple[str | int, tuple[str, str]]] = [
            *((_REFERENCE, (sources[row], references[row])) for row in whole),
            *(
                (_UNRELATED, (sources[row], references[other]))
                for row, other in zip(whole, others, strict=False)
            ),
            *((name, (sources[row], lines[row])) for name, lines in systems.items() for row in rows),
        ]
        keys, pairs = zip(*labelled, strict=True)
        yield from zip(keys, encoder.match(pairs), strict=True)


def _has_text(source: str, reference: str) -> bool:
    return bool(source.strip() and reference.strip())
