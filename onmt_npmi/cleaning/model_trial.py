"""Whether a trained model can judge a corpus: it scores a sample, and the same sample shuffled."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from onmt_npmi.cleaning.doubts import LEAST_PAIRS, WEAK_MODEL
from onmt_npmi.quality.separation import Separation
from onmt_npmi.quality.text.pairs import TextPair, shuffled

if TYPE_CHECKING:
    from onmt_npmi.cleaning.scorer import PairScorer

TRIAL_PAIRS = 256


class Trial(NamedTuple):
    quality: np.ndarray  # of the sample
    separation: Separation

    @property
    def warning(self) -> str:
        if len(self.quality) < LEAST_PAIRS or self.separation.can_judge:
            return ""
        return (
            f"This model cannot tell the corpus from a shuffled copy of it ({self.separation}). {WEAK_MODEL}"
        )


def try_model(scorer: "PairScorer", sample: Sequence[TextPair]) -> Trial:
    real, unrelated = (
        np.array([each.quality for each in scorer.score(pairs)]) for pairs in (sample, shuffled(sample))
    )
    return Trial(real, Separation.measure(real, unrelated))
