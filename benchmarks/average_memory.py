"""Peak memory of `onmt-npmi average`, in models: python benchmarks/average_memory.py (Linux)."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

TENSORS = 50
CHECKPOINTS = 8
MIB = 2**20

# VmHWM starts anew in each program, unlike `ru_maxrss`, and counts the pages of mapped files too.
MEASURE = """
import sys
from pathlib import Path
from onmt_npmi.checkpoints.average import write_average
out, *paths = map(Path, sys.argv[1:])
write_average(paths, out)
print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def write_checkpoint(path: Path, tensor_size: int) -> None:
    def weights() -> dict[str, torch.Tensor]:
        return {f"layer{index}": torch.rand(tensor_size) for index in range(TENSORS)}

    adam = {"exp_avg": weights(), "exp_avg_sq": weights()}
    torch.save(
        {"model": weights(), "generator": {}, "vocab": {}, "opt": argparse.Namespace(), "optim": adam}, path
    )


def peak_mib(path: Path, count: int) -> float:
    command = [sys.executable, "-c", MEASURE, str(path.with_name("average.pt")), *[str(path)] * count]
    return int(subprocess.check_output(command)) / 1024


def main() -> None:
    model_mib = TENSORS * 4
    with tempfile.TemporaryDirectory() as folder:
        empty, full = Path(folder, "empty.pt"), Path(folder, "full.pt")
        write_checkpoint(empty, 1)
        write_checkpoint(full, MIB)
        baseline = peak_mib(empty, 2)
        print(f"model {model_mib} MiB, checkpoint {3 * model_mib} MiB, Python and torch {baseline:.0f} MiB")
        for count in (2, CHECKPOINTS):
            extra = peak_mib(full, count) - baseline
            print(f"{count} checkpoints: {extra:.0f} MiB more, or {extra / model_mib:.2f} models")


if __name__ == "__main__":
    main()
