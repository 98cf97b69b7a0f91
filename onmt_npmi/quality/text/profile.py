"""What is learned from the pairs of one pair of languages, and the signals of a pair against that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onmt_npmi.quality.separation import Mixture
from onmt_npmi.quality.text import form
from onmt_npmi.quality.text.counterparts import Habits, Matches, coverage, match
from onmt_npmi.quality.text.language import UNKNOWN, Letters, identify, trigrams
from onmt_npmi.quality.text.lexicon import Lexicon
from onmt_npmi.quality.text.pairs import Map, Pairs, TextPair, shuffled, split
from onmt_npmi.quality.text.scales import Scales, Signals
from onmt_npmi.quality.text.words import Side

# How the two sides' values become the pair's. docs/cleaning.md says what each signal is.
_OF_THE_LOWER_SIDE = ("npmi", "unknown", "numbers_agree", "copied", "capitals", "commas")
_OF_THE_HIGHER_SIDE = ("missing", "names")
_OF_EACH_SIDE = ("crossed", "odd", "foreign")
SIGNALS = (
    *_OF_THE_LOWER_SIDE,
    *_OF_THE_HIGHER_SIDE,
    *("missing_on_both", "numbers", "length", "starts_differ", "ends_differ"),
    *(f"{side}_{name}" for side in ("source", "target") for name in _OF_EACH_SIDE),
)

_NORM_PARTS = 8  # some thousands of pairs fix a median
_DECOY_SHARE, _DECOYS = 0.05, (50, 1000)  # enough for their quantiles, and too few to harm the lexicon
_LONG_WORD = 10  # letters, beyond which a word says no more of its language
_CAPITAL_WEIGHT = 0.3  # a capitalised word may be a name, which belongs to no language
_MOST_ODDS = 3.0  # nats that one trigram may say for either language
_PRIOR_LETTERS = 5  # of neutral text granted to each side, so that a short one says little
_FULL_INFORMATION = 10.0  # nats, of a word that is seen once in 20,000
_LEAST_NUMBER_MISSES = 0.1  # however careful the corpus, a number counts no more than at this rate of misses
# The report marks a word that more often than not has a counterpart, and here has hardly one.
_MARKED_SURPRISAL, _MARKED_FOUND = 0.7, 0.5
_MARKED_INFORMATION = 0.5  # commoner words, such as articles, come and go in good translations


class Reading(NamedTuple):
    signals: Signals
    unmatched: list[tuple[str, ...]]  # of each pair and side: the words and numbers without a counterpart


class Profile:
    def __init__(self, pairs: Sequence[TextPair], languages: tuple[str, str], each: Map = map) -> None:
        """`pairs` are in random order, and no two have the same stems."""
        parts = list(each(Pairs.read, split(pairs)))
        self._languages, first = languages, parts[:_NORM_PARTS]
        self._letters = [Letters(sides) for sides in zip(*parts, strict=True)]
        # Leaving a pair out does not undo all of its pull on the others. So the shuffled pairs that show
        # what chance gives are learned from too, and have the same advantage.
        decoys = list(each(Pairs.read, split(_decoys(pairs))))
        self._lexicon = Lexicon(parts + decoys, each)

        matches = list(each(lambda part: match(part, self._lexicon), parts))
        covered = [coverage(*both) for both in zip(parts, matches, strict=True)]
        unrelated = each(lambda part: coverage(part, match(part, self._lexicon)), decoys)
        self._mixture = Mixture(np.concatenate(covered), np.concatenate(list(unrelated)))
        aligned = [self._mixture.aligned(scores) for scores in covered]

        self._habits = [Habits(len(vocabulary.stems)) for vocabulary in self._lexicon.vocabularies]
        for part, words, chances in zip(parts, matches, aligned, strict=True):
            for habits, side, own in zip(self._habits, part, words, strict=True):
                habits.add(side, own, chances)
        self._number_surprisal = _number_surprisal(parts, aligned)
        weights = np.concatenate(aligned[:_NORM_PARTS])
        self._length_ratio = Scales.median(np.concatenate([_length_ratio(part) for part in first]), weights)
        self.scales = Scales([reading.signals for reading in each(self.read, first)], weights)

    def read(self, pairs: Pairs) -> Reading:
        matches = match(pairs, self._lexicon)
        aligned = self._mixture.aligned(coverage(pairs, matches))
        by_side, unmatched = [], []
        for index, (numbers, agree) in enumerate(form.compare_numbers(pairs)):
            side, words = pairs[index], matches[index]
            surprisal = -(1 - words.found) * np.log1p(-self._habits[index].usual(side, words, aligned))
            all_uses = self._lexicon.vocabularies[index].uses.sum()
            information = np.log((all_uses + 1) / (words.other_uses + 1)) / _FULL_INFORMATION
            missed = np.zeros(len(side))
            np.maximum.at(missed, numbers.owner, self._number_surprisal[index][numbers.classes] * ~agree)
            by_side.append(
                self._word_signals(side, words, surprisal, information)
                | self._language_signals(index, side)
                | {"numbers": missed, "numbers_agree": np.log1p(np.bincount(numbers.owner, agree, len(side)))}
            )
            marked = (surprisal > _MARKED_SURPRISAL) & (words.found < _MARKED_FOUND)
            marked &= information > _MARKED_INFORMATION
            spans = np.c_[side.start, side.end][marked], np.c_[numbers.start, numbers.end][~agree]
            unmatched.append(side.quote(np.concatenate(spans)))
        return Reading(self._join(pairs, *by_side), list(zip(*unmatched, strict=True)))

    def _join(self, pairs: Pairs, source: Signals, target: Signals) -> Signals:
        characters = (np.diff(pairs.source.bounds) + np.diff(pairs.target.bounds)) / 2
        return {
            **{name: np.maximum(source[name], target[name]) for name in _OF_THE_HIGHER_SIDE},
            **{name: np.minimum(source[name], target[name]) for name in _OF_THE_LOWER_SIDE},
            **{f"source_{name}": source[name] for name in _OF_EACH_SIDE},
            **{f"target_{name}": target[name] for name in _OF_EACH_SIDE},
            "missing_on_both": np.minimum(source["missing"], target["missing"]),
            "numbers": (source["numbers"] + target["numbers"]) / 2,
            # The ratio of short texts strays further by chance.
            "length": (_length_ratio(pairs) - self._length_ratio) * np.sqrt(characters),
            "starts_differ": form.begins_small(pairs.source) != form.begins_small(pairs.target),
            "ends_differ": form.ends_in_sign(pairs.source) != form.ends_in_sign(pairs.target),
        }

    def _word_signals(
        self, side: Side, words: Matches, surprisal: np.ndarray, information: np.ndarray
    ) -> Signals:
        small_letters = side.length.clip(max=_LONG_WORD) * ~side.is_capital[side.start]
        return {
            "npmi": side.total(words.npmi) / side.counts.clip(1),
            "missing": side.total(surprisal * information) / (side.total(information) + 1),
            "unknown": side.total(words.other_uses == 0) / (side.counts + 1),
            "names": np.log1p(side.total(surprisal * side.is_name)),
            "copied": side.total(small_letters * words.verbatim)
            / (side.total(small_letters) + _PRIOR_LETTERS),
            "capitals": side.total(side.is_name) / (side.counts + 1),
            "commas": form.commas(side),
        }

    def _language_signals(self, index: int, side: Side) -> Signals:
        slots = trigrams(side)
        own, other = (self._letters[which].surprisal[slots] for which in (index, 1 - index))
        letters = side.length.clip(max=_LONG_WORD) * np.where(side.is_capital[side.start], _CAPITAL_WEIGHT, 1)
        amount = side.total(letters)
        crossed = side.total(letters * side.mean_in_words((own - other).clip(-_MOST_ODDS, _MOST_ODDS)))
        odd = side.total(letters * side.mean_in_words(own)) / amount.clip(1e-6)
        foreign = np.zeros(len(side))
        for row in np.flatnonzero(odd > self._letters[index].entropy).tolist():  # CLD2 is slow, and errs too
            foreign[row] = identify(side.texts[row]) not in (self._languages[index], UNKNOWN)
        return {
            "crossed": crossed / (amount + _PRIOR_LETTERS),
            "odd": odd,
            "foreign": foreign * np.log1p(amount / _LONG_WORD),
        }


def _decoys(pairs: Sequence[TextPair]) -> list[TextPair]:
    return shuffled(pairs[: int(np.clip(_DECOY_SHARE * len(pairs), *_DECOYS))])


def _length_ratio(pairs: Pairs) -> np.ndarray:
    return np.log(np.diff(pairs.target.bounds) / np.diff(pairs.source.bounds))


def _number_surprisal(parts: Sequence[Pairs], aligned: Sequence[np.ndarray]) -> np.ndarray:
    """[2, NUMBER_CLASSES] of a number's lacking on the other side, from 0 to 1."""
    misses, uses = np.zeros((2, 2, form.NUMBER_CLASSES))
    for part, chances in zip(parts, aligned, strict=True):
        for index, (numbers, agree) in enumerate(form.compare_numbers(part)):
            np.add.at(misses[index], numbers.classes, chances[numbers.owner] * ~agree)
            np.add.at(uses[index], numbers.classes, chances[numbers.owner])
    rates = (misses + 1) / (uses + 1 / _LEAST_NUMBER_MISSES)
    return np.log(rates.clip(_LEAST_NUMBER_MISSES)) / np.log(_LEAST_NUMBER_MISSES)
