"""The judge of `clean`: the corpus's own text, and any encoder or trained model, in one verdict."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from onmt_npmi.cleaning.doubts import WEAK_CORPUS
from onmt_npmi.cleaning.model_trial import TRIAL_PAIRS, try_model
from onmt_npmi.cleaning.results import BLANK, OK, TOO_LONG
from onmt_npmi.cleaning.table import Finding, checksum
from onmt_npmi.evaluation.encoder import Encoder
from onmt_npmi.quality.checks import CHECKS, deviations, load_weights, name_reasons
from onmt_npmi.quality.separation import Separation
from onmt_npmi.quality.text.pairs import Map, TextPair, is_too_long, shuffled
from onmt_npmi.quality.text.profile import SIGNALS
from onmt_npmi.quality.text.reader import Reader, Readings
from onmt_npmi.quality.text.scales import Scales
from onmt_npmi.quality.verdict import CUT, DEMOTED, LIMIT, norm_of, verdict

if TYPE_CHECKING:
    from onmt_npmi.cleaning.scorer import PairScorer

METHOD_VERSION = 1  # raise it when a pair's scores change, so that no table is resumed with other ones
BROKEN_TEXT = "broken_text"
ENCODER_SIGNALS = ("cosine", "worst_token")
MODEL_SIGNALS = ("model_quality", "model_npmi")

_TRIAL_PAIRS, _ENCODER_TRIAL_PAIRS = 1000, 128  # of each group
_LEAST_COSINE_GAP = 0.02  # between true and shuffled pairs, so that a useless encoder's noise is not blown up
# A model knows its own domain best. It is made more lenient until it passes this share of what the text passes.
_MODEL_PASSES = 0.97
_JUST_UNDER_THE_CUT = 0.499999  # as the table rounds it


class Group(NamedTuple):
    name: str
    learned_from: int  # pairs
    separation: Separation

    def __str__(self) -> str:
        return f"{self.name}: learned from {self.learned_from:,} pairs (against a shuffled copy: {self.separation})"

    def as_json(self) -> dict[str, object]:
        return {"name": self.name, "learned_from": self.learned_from, **self.separation._asdict()}


def signal_names(*, encoder: bool, model: bool) -> tuple[str, ...]:
    return SIGNALS + ENCODER_SIGNALS * encoder + MODEL_SIGNALS * model


class CorpusJudge:
    def __init__(
        self,
        sample: Sequence[TextPair],
        *,
        languages: Sequence[str] = (),
        encoder: Encoder | None = None,
        scorer: "PairScorer | None" = None,
        each: Map = map,
    ) -> None:
        self._reader = Reader(sample, languages, each)
        self._encoder, self._scorer = encoder, scorer
        self._weights = load_weights(encoder=encoder is not None)
        self._cosine_scales = np.ones((len(self._reader.names), 2, 2))  # by group and signal: centre, and gap
        self._model_weights = np.zeros(len(self._reader.names))  # by group
        self.warnings: list[str] = []

        trials = {
            group: members[: _ENCODER_TRIAL_PAIRS if encoder else _TRIAL_PAIRS]
            for group, members in self._reader.members.items()
        }
        if encoder:
            for group, pairs in trials.items():
                self._scale_encoder(encoder, group, pairs)
        if scorer and sample:
            for group, members in self._reader.members.items():
                self._weigh_model(scorer, group, members[:TRIAL_PAIRS])
        self.groups = [self._try(group, pairs) for group, pairs in trials.items() if sample]
        weak = [group for group in self.groups if not group.separation.can_judge]
        self._weak = {group.name for group in weak}
        self.warnings += [
            f"The scores of {name} cannot tell the corpus from a shuffled copy of it ({separation}). {WEAK_CORPUS}"
            for name, _, separation in weak
        ]

    def findings(self, pairs: Sequence[TextPair]) -> list[Finding]:
        flags = [_flag(pair) for pair in pairs]
        usable = [pair for pair, flag in zip(pairs, flags, strict=True) if not flag]
        found = iter(self._findings(usable) if usable else [])
        nothing = [np.nan] * len(self._signal_names)
        return [
            Finding(0, flag, "", nothing, ("", ""), True, 0, checksum(*pair)) if flag else next(found)
            for pair, flag in zip(pairs, flags, strict=True)
        ]

    def read(self, pairs: Sequence[TextPair]) -> Readings:
        """With the encoder's signals, from 0 for a typical good pair to 1 for a typical shuffled one."""
        readings = self._reader.read(pairs)
        if self._encoder:
            for name, cosines, (centre, gap) in zip(
                ENCODER_SIGNALS,
                self._encoder.compare(pairs).T,
                self._cosine_scales[readings.group].transpose(1, 2, 0),
                strict=True,
            ):
                readings.raw[name], readings.standardised[name] = cosines, (centre - cosines) / gap
        return readings

    @property
    def _signal_names(self) -> tuple[str, ...]:
        return signal_names(encoder=self._encoder is not None, model=self._scorer is not None)

    def _findings(self, pairs: Sequence[TextPair]) -> list[Finding]:
        readings, found = self._weigh(pairs)
        quality, indices = (values.numpy() for values in verdict(found))
        reasons = name_reasons(indices, readings.standardised)
        quality = np.where(indices > 0, quality.clip(max=_JUST_UNDER_THE_CUT), quality)
        quality[readings.broken] *= DEMOTED
        reasons[readings.broken] = BROKEN_TEXT
        groups = [self._reader.names[group] for group in readings.group.tolist()]
        columns = (
            quality.tolist(),
            reasons.tolist(),
            groups,
            zip(*((readings.raw[name] + 0.0).round(3).tolist() for name in self._signal_names), strict=True),
            readings.unmatched.tolist(),
            [group not in self._weak for group in groups],
            readings.fingerprint.tolist(),
            [checksum(*pair) for pair in pairs],
        )
        return list(map(Finding._make, zip(*columns, strict=True)))

    def _weigh(self, pairs: Sequence[TextPair]) -> tuple[Readings, Tensor]:
        """The deviations [B, checks] are the text's or the model's, whichever has more against a pair."""
        readings = self.read(pairs)
        found = deviations(readings.standardised, self._weights)
        if self._scorer:
            scores = list(self._scorer.score(pairs))
            quality = np.array([score.quality if score.scored else np.nan for score in scores])
            readings.raw.update(model_quality=quality, model_npmi=np.array([score.npmi for score in scores]))
            norms = norm_of(torch.tensor(quality)).nan_to_num()
            norms *= torch.tensor(self._model_weights[readings.group])
            reasons = [
                list(CHECKS).index(s.reason if s.scored and s.reason != OK else "misaligned") for s in scores
            ]
            of_model = norms[:, None] * torch.eye(len(CHECKS))[reasons]
            found = of_model.where((norms > found.norm(dim=1))[:, None], found)
        return readings, found

    def _quality(self, pairs: Sequence[TextPair]) -> np.ndarray:
        return verdict(self._weigh(pairs)[1]).quality.numpy()

    def _try(self, group: int, pairs: Sequence[TextPair]) -> Group:
        separation = Separation.measure(self._quality(pairs), self._quality(shuffled(pairs)))
        return Group(self._reader.names[group], len(self._reader.members[group]), separation)

    def _scale_encoder(self, encoder: Encoder, group: int, pairs: Sequence[TextPair]) -> None:
        """Encoders and languages each have their own range of cosines."""
        by_text = verdict(deviations(self._reader.read(pairs).standardised, load_weights(encoder=False)))
        centres = np.array(
            [Scales.median(c, by_text.quality.numpy()) for c in encoder.compare(pairs, keep=True).T]
        )
        gaps = centres - np.median(encoder.compare(shuffled(pairs)), axis=0)
        self._cosine_scales[group] = np.c_[centres, gaps.clip(_LEAST_COSINE_GAP)]

    def _weigh_model(self, scorer: "PairScorer", group: int, pairs: Sequence[TextPair]) -> None:
        """Group by group, or a model would take a rare language that it never saw for noise."""
        trial = try_model(scorer, pairs)
        norms = norm_of(torch.tensor(trial.quality[self._quality(pairs) >= CUT])).numpy()
        typical, highest = np.quantile(norms if len(norms) else [0], [0.5, _MODEL_PASSES])
        if trial.separation.can_judge and typical <= LIMIT:
            self._model_weights[group] = LIMIT / max(highest + 1e-6, LIMIT)  # so that a tie passes
            return
        fault = (
            "rejects most of what the text passes"
            if trial.separation.can_judge
            else f"cannot tell the corpus from a shuffled copy of it ({trial.separation})"
        )
        self.warnings.append(
            f"For {self._reader.names[group]}, --model {fault}, so it has no part in `quality`. "
            "Train it for longer and on such text, or leave it out."
        )


def _flag(pair: TextPair) -> str:
    """Why a pair cannot be scored, if it cannot."""
    if is_too_long(pair):
        return TOO_LONG
    return "" if pair[0].strip() and pair[1].strip() else BLANK
