"""Direct preference optimisation (Rafailov et al., 2023), as `onmt-npmi prefer` runs it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from onmt_npmi.objectives.base import Objective, Option, ScoredBatch, Settings, Weighting


class Dpo(Objective):
    """Each odd line of the corpus has a chosen translation, and the next line the rejected one."""

    couples_lines = True
    options = {  # noqa: RUF012
        "dpo_beta": Option(0.5, "The higher, the closer the model stays to its reference."),
        "dpo_likelihood": Option(0.0, "The weight of the chosen translation's mean cross-entropy."),
        "dpo_reference": Option("", "A .npy file with each line's log-probability under the reference."),
    }
    reference: Tensor  # [1 + lines]; line 0 is a padding row

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        reference = np.pad(np.load(settings.options["dpo_reference"]).ravel(), (1, 0))
        self.register_buffer("reference", torch.from_numpy(reference), persistent=False)

    def forward(self, batch: ScoredBatch) -> Weighting:
        beta, likelihood = (self.settings.options[name] for name in ("dpo_beta", "dpo_likelihood"))
        chosen = batch.line % 2  # [B] 1 where the next row is this one's rival
        reward = beta * (batch.tm.sum(1) - self.reference[batch.line])  # [B]
        margin = reward - reward.roll(-1)
        loss = -(logsigmoid(margin) * chosen).sum()

        mask, count = batch.target_mask, chosen.sum()  # [B, T], []
        return Weighting(
            weights=mask * (likelihood * chosen / mask.sum(1).clamp(min=1))[:, None],
            added_loss=loss,
            figures={"dpo_loss": loss / count, "dpo_margin": (margin * chosen).sum() / count},
        )
