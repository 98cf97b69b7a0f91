"""Objectives that watch or break one rank."""

import os
import signal
import time
from pathlib import Path

from onmt_npmi.errors import UserError
from onmt_npmi.objectives import Option
from onmt_npmi.objectives.cross_entropy import CrossEntropy
from onmt_npmi.training.validation import Validator


class Watched(CrossEntropy):
    options = {  # noqa: RUF012
        "seen": Option("", "Where to list the lines."),
        "fault": Option("", "What rank 1 does at step 3."),
    }

    def forward(self, batch):
        rank, fault = os.environ["RANK"], self.settings.options["fault"]
        with Path(self.settings.options["seen"] + rank).open("a") as file:
            print(*batch.line.tolist(), file=file)
        if rank == "1" and batch.step == 3:
            if fault == "error":
                raise UserError("the disk is on fire")
            if fault == "wordless":
                raise MemoryError
            if fault == "slow":
                validate = Validator.__call__
                Validator.__call__ = lambda *args: time.sleep(5) or validate(*args)
            elif fault:
                os.kill(os.getpid(), signal.Signals[fault])
        return super().forward(batch)
