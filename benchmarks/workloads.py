"""The shapes and inputs of the kernel benchmarks: real sentence lengths, random values."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_GPU = DEVICE.type == "cuda"
DTYPE = torch.bfloat16 if ON_GPU else torch.float32
PAD, SMOOTHING = 1, 0.1

# Words plus EOS in the first 32 pairs of the IWSLT14 De-En validation set whose longer side has 25 to 32.
# Training batches are bucketed by length like this; unsorted ones would flatter code that skips padding.
# fmt: off
SOURCE_LENGTHS = [25, 22, 31, 29, 31, 24, 28, 26, 26, 27, 26, 31, 28, 25, 20, 29,
                  23, 21, 24, 28, 31, 28, 28, 28, 31, 22, 32, 29, 23, 25, 29, 25]
TARGET_LENGTHS = [32, 25, 32, 30, 32, 29, 29, 30, 25, 27, 25, 27, 28, 29, 25, 32,
                  27, 26, 25, 29, 32, 28, 28, 24, 32, 28, 28, 28, 25, 27, 26, 29]
# fmt: on
LONGEST = 32


@dataclass(frozen=True)
class Shape:
    tokens: int
    vocabulary: int
    size: int = 512
    dtype: torch.dtype = DTYPE

    def __str__(self) -> str:
        return f"N{self.tokens}-V{self.vocabulary}-d{self.size}-{str(self.dtype).removeprefix('torch.')}"

    def tenfold(self) -> list["Shape"]:
        return [replace(self, tokens=10 * self.tokens), replace(self, vocabulary=10 * self.vocabulary)]

    def shrunk(self) -> "Shape":
        return replace(self, tokens=LONGEST, vocabulary=self.vocabulary // 100, size=self.size // 8)


SMALL, IWSLT, WMT = Shape(2048, 8000, 128), Shape(4096, 10_000), Shape(32_768, 32_000)


@dataclass(frozen=True)
class HeadInputs:
    """Packed tokens, as the trainer passes them: no contender gains or loses by padding."""

    hidden: Tensor
    weight: Tensor
    bias: Tensor
    target: Tensor
    token_weights: Tensor

    @property
    def leaves(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.hidden, self.weight, self.bias


def head_inputs(shape: Shape) -> HeadInputs:
    def leaf(*size: int, deviation: float = 1) -> Tensor:
        return (deviation * torch.randn(size, device=DEVICE)).to(shape.dtype).requires_grad_()

    return HeadInputs(
        hidden=leaf(shape.tokens, shape.size),
        weight=leaf(shape.vocabulary, shape.size, deviation=2 * shape.size**-0.5),
        bias=leaf(shape.vocabulary),
        target=torch.randint(PAD + 1, shape.vocabulary, (shape.tokens,), device=DEVICE),
        token_weights=2 * torch.rand(shape.tokens, device=DEVICE),
    )


def weights_inputs(shape: Shape) -> tuple[Tensor, ...]:
    """The positional arguments of `npmi_weights`; `shape.tokens` counts the padding too."""
    sentences = shape.tokens // LONGEST

    def gold(lengths: list[int]) -> Tensor:
        ends = torch.tensor(lengths, device=DEVICE).repeat(sentences)[:sentences, None]
        ids = torch.randint(PAD + 1, shape.vocabulary, (sentences, LONGEST), device=DEVICE)
        return ids.where(torch.arange(LONGEST, device=DEVICE) < ends, PAD)

    size = sentences, LONGEST, shape.vocabulary
    logits = [torch.empty(size, dtype=shape.dtype, device=DEVICE).normal_(std=2) for _ in range(3)]
    return *logits, gold(TARGET_LENGTHS), gold(SOURCE_LENGTHS)
