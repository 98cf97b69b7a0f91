"""The ceiling: an objective that knows the labels. It is also an example of one from outside the package."""

from pathlib import Path

import torch

from onmt_npmi.objectives import Objective, Option, ScoredBatch, Settings, Weighting


class Oracle(Objective):
    options = {"oracle_labels": Option("", "A file with each training pair's kind; only `clean` has weight.")}  # noqa: RUF012

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        kinds = Path(settings.options["oracle_labels"]).read_text(encoding="utf-8").split()
        by_line = torch.tensor([False, *(kind == "clean" for kind in kinds)])  # line 0 is a padding row
        self.register_buffer("is_clean", by_line, persistent=False)

    def forward(self, batch: ScoredBatch) -> Weighting:
        return Weighting(weights=(self.is_clean[batch.line, None] & batch.target_mask).float())
