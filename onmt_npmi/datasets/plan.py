"""The size of a model and of its run, from a corpus and from this machine. docs/data.md has the rules."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

HOUR = 3_600
_PASSES = 50  # at most; early stopping usually comes first
_STEPS = 3_000, 100_000  # the fewest and the most, where neither steps nor time are given
_MICRO_BATCH = 4_096  # tokens
_LONGEST = 48 * HOUR  # where no time is given


class Shape(NamedTuple):
    width: int
    layers: int  # on each side
    feed_forward: int
    heads: int
    least_tokens: int  # on a side of the corpus

    def parameters(self, vocabulary: int) -> int:
        attention, feed_forward = 4 * self.width**2, 2 * self.width * self.feed_forward
        return self.layers * (3 * attention + 2 * feed_forward) + vocabulary * self.width


SHAPES = (
    Shape(width=128, layers=2, feed_forward=512, heads=4, least_tokens=0),
    Shape(width=256, layers=3, feed_forward=1024, heads=4, least_tokens=200_000),
    Shape(width=512, layers=6, feed_forward=1024, heads=4, least_tokens=2_500_000),  # the paper's for IWSLT14
    Shape(width=512, layers=6, feed_forward=2048, heads=8, least_tokens=25_000_000),  # Transformer base
)


@dataclass(frozen=True, kw_only=True)
class Job:
    tokens: int  # on a side of the corpus
    vocabulary: int
    flops: float  # that this machine sustains in training, roughly
    seconds: float | None = None
    steps: int | None = None

    def tokens_in(self, seconds: float, shape: Shape) -> float:
        return tokens_trained(seconds, self.flops, shape.parameters(self.vocabulary))


def tokens_trained(seconds: float, flops: float, parameters: int) -> float:
    """A parameter costs each token two operations forward, and four backward."""
    return seconds * flops / (6 * parameters)


def vocabulary_size(text_bytes: int) -> int:
    """It grows with the root of the text, as the number of its different words does."""
    return min(max(500 * round(math.sqrt(text_bytes) / 500), 500), 32_000)


def machine_flops(*, gpu: bool) -> float:
    """A guess from the kind of machine, so that one machine always gives one config. Time is kept by the trainer."""
    import torch

    return 20e12 if gpu else 30e9 * torch.get_num_threads() ** 0.8


def choose_shape(job: Job) -> Shape:
    """The largest that the corpus can fill, and that the machine can train well in the time."""
    seconds = job.seconds or min(max(2 * HOUR * job.tokens / 1e6, HOUR), _LONGEST)
    in_steps = job.steps * _step_tokens(job.steps) if job.steps else math.inf

    def suits(shape: Shape) -> bool:
        enough = min(30 * job.tokens, 15 * shape.parameters(job.vocabulary))
        return job.tokens >= shape.least_tokens and min(job.tokens_in(seconds, shape), in_steps) >= enough

    return next(filter(suits, reversed(SHAPES)), SHAPES[0])


def plan_run(job: Job) -> dict[str, Any]:
    """The keys that follow from the job."""
    shape = choose_shape(job)
    affordable = job.tokens_in(job.seconds or _LONGEST, shape)
    seen = min(_PASSES * job.tokens, affordable)  # tokens in the whole run
    step_tokens = _step_tokens(min(math.sqrt(8 * seen), job.steps or math.inf))
    accumulation = math.ceil(step_tokens / _MICRO_BATCH)
    steps_a_pass = job.tokens / step_tokens
    most = _PASSES * job.tokens if job.seconds else seen  # the clock ends a timed run, and not our guess
    steps = job.steps or min(max(int(round(most / step_tokens, -2)), _STEPS[0]), _STEPS[1])
    likely_steps = min(steps, affordable / step_tokens) if job.seconds else steps
    interval = max(1, int(min(max(round(2 * steps_a_pass, -2), 200), 5_000, likely_steps / 10)))
    warmup = max(1, int(min(max(likely_steps / 20, 250), 4_000, likely_steps / 4)))
    return {
        **dict.fromkeys(["enc_layers", "dec_layers"], shape.layers),
        **dict.fromkeys(["hidden_size", "word_vec_size"], shape.width),
        "transformer_ff": shape.feed_forward,
        "heads": shape.heads,
        "dropout": [_dropout(likely_steps / steps_a_pass, shape.parameters(job.vocabulary) / job.tokens)],
        # Noam's peak is learning_rate / sqrt(width * warmup_steps), and 0.5 / width is wanted.
        "learning_rate": round(0.5 * math.sqrt(warmup / shape.width), 4),
        "warmup_steps": warmup,
        **dict.fromkeys(["batch_size", "valid_batch_size"], step_tokens // accumulation),
        "accum_count": [accumulation],
        "train_steps": steps,
        **dict.fromkeys(["valid_steps", "save_checkpoint_steps"], interval),
        **({"early_stopping": 0} if job.steps else {}),
    }


def _step_tokens(steps: float) -> int:
    """The best batch grows with the run's length: here, by a token for every eight steps."""
    return min(max(int(round(steps / 8, -2)), 1_000), 8 * _MICRO_BATCH)


def _dropout(passes: float, parameters_a_token: float) -> float:
    """It only slows a model that has no chance to learn its corpus by heart."""
    if passes <= 5:
        return 0.0
    return 0.3 if passes > 20 and parameters_a_token > 5 else 0.1
