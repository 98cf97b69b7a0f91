"""Three made-up languages, and models that know them: scored batches without any training."""

import random
import string
from itertools import accumulate

import torch

from benchmarks.noise.generator import Row, add_noise
from onmt_npmi.objectives import ScoredBatch, Settings

WORDS = 300
PAD, EOS = 1, 3


class World:
    """Word i of each language translates word i of the others. Foreign words and names are spelt out."""

    def __init__(self, *, shared_words=0.0, joint=True, stretch=1):
        self.random = random.Random(0)
        self.source = [self._word() for _ in range(WORDS)]
        self.target = [w if self.random.random() < shared_words else self._word(stretch) for w in self.source]
        self.foreign = [self._word() for _ in range(WORDS)]
        self.translation = dict(zip(self.source, self.target, strict=True))
        letters = [start + c for start in ("", "▁") for c in string.ascii_letters + string.digits + "."]
        common = ["<unk>", "<blank>", "<s>", "</s>", *letters]
        source, target = ([f"▁{word}" for word in words] for words in (self.source, self.target))
        sides = [source + target] * 2 if joint else [source, target + source[:100]]
        self.tokens = [tuple(dict.fromkeys(common + side)) for side in sides]
        self.ids = [{token: index for index, token in enumerate(side)} for side in self.tokens]

    def _word(self, stretch=1):
        return "".join(self.random.choices(string.ascii_lowercase, k=stretch * self.random.randint(3, 6)))

    def settings(self, **changes):
        return Settings(source_tokens=self.tokens[0], target_tokens=self.tokens[1], **changes)

    def pairs(self, count, shares=None):
        zipf = list(accumulate(1 / (rank + 5) for rank in range(WORDS)))
        rows = []
        for _ in range(count):
            meaning = self.random.choices(range(WORDS), cum_weights=zipf, k=self.random.randint(8, 16))
            languages = self.source, self.target, self.foreign
            rows.append(Row(*(" ".join(words[i] for i in meaning) for words in languages)))
        return add_noise(rows, shares or {}, seed=count)

    def batches(self, pairs, size=40, **keywords):
        """Sorted by length and then shuffled, as in training, which bunches the noise."""
        ordered = sorted(pairs, key=lambda pair: (len(pair.source.split()), len(pair.target.split())))
        groups = [ordered[start : start + size] for start in range(0, len(ordered), size)]
        self.random.shuffle(groups)
        return [(self.batch(group, **keywords), [pair.kind for pair in group]) for group in groups]

    def batch(self, pairs, *, spare_rows=0, spare_columns=0, skill=3.0):
        """The translation model is `skill` nats a token ahead on a word that is translated or copied.

        Both models expect the end once the target has as many words as the source.
        """
        sources, targets, gains, surprisals = [], [], [], []
        for source, target, *_ in pairs:
            words = source.split()
            expected = {*words, *map(self.translation.get, words)}
            pieces = [(i, word) for word in target.split() for i in self._encode(word, 1)]
            sources.append([i for word in words for i in self._encode(word, 0)] + [EOS])
            targets.append([i for i, _ in pieces] + [EOS])
            gains.append([skill * (1 if word in expected else -0.4) for _, word in pieces] + [0.0])
            surprisals.append([4.0] * len(pieces) + [0.2 if len(target.split()) >= len(words) else 4.0])

        def padded(rows, filler):
            width = max(map(len, rows)) + spare_columns
            return torch.tensor([row + [filler] * (width - len(row)) for row in rows + [[]] * spare_rows])

        source, target = padded(sources, PAD), padded(targets, PAD)
        return ScoredBatch(
            source=source,
            target=target,
            source_mask=source != PAD,
            target_mask=target != PAD,
            tm=padded(gains, 0.0) - padded(surprisals, 0.0),
            target_lm=-padded(surprisals, 0.0),
            source_lm=-4.0 * (source != PAD),
            line=torch.arange(1, len(source) + 1) * (source[:, 0] != PAD),
            step=torch.tensor(1),
            c=torch.tensor(1.0),
        )

    def _encode(self, word, side):
        ids = self.ids[side]
        return [ids[piece] for piece in ([f"▁{word}"] if f"▁{word}" in ids else [f"▁{word[0]}", *word[1:]])]
