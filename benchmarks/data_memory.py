"""Peak memory of reading training data, as the corpus grows.

    python -m benchmarks.data_memory [PAIRS...]

Each size runs `onmt_train` in a fresh process, with a tiny model, through the check of the corpus and
a few buckets.
"""

import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import yaml

WORDS = [f"word{i}" for i in range(100)]
BUCKET = 10_000


def peak_mib(pairs: int, folder: Path) -> float:
    from onmt_npmi.training.launch import train

    sentences = [" ".join(WORDS[start : start + 5 + start % 20]) + "\n" for start in range(75)]
    with (folder / "text").open("w") as text:
        text.writelines(sentences[i % len(sentences)] for i in range(pairs))
    (folder / "vocab").write_text("\n".join(WORDS))
    keys = {
        "objective": "ce",
        "data": {"train": {"path_src": str(folder / "text"), "path_tgt": str(folder / "text"), "weight": 1}},
        "src_vocab": str(folder / "vocab"),
        "share_vocab": True,
        "save_model": str(folder / "model"),
        **dict.fromkeys(["encoder_type", "decoder_type"], "transformer"),
        **{"layers": 1, "hidden_size": 8, "word_vec_size": 8, "heads": 1, "transformer_ff": 8},
        **{"bucket_size": BUCKET, "batch_size": 250, "train_steps": 100, "num_workers": 0, "seed": 1},
    }
    (folder / "train.yaml").write_text(yaml.safe_dump(keys))
    train(["-config", str(folder / "train.yaml")])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or [500_000, 5_000_000]):
        with (
            tempfile.TemporaryDirectory() as scratch,
            ProcessPoolExecutor(1, get_context("spawn")) as process,
        ):
            print(
                f"{size:,} pairs: peak {process.submit(peak_mib, size, Path(scratch)).result():.0f} MiB",
                flush=True,
            )
