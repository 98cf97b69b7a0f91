"""Peak memory of `score`, `filter` and `report` as the corpus grows (Linux).

python benchmarks/scoring_memory.py [PAIRS...]

The model is very small, so that its own memory hides no growth.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from onmt_npmi.datasets.demo import generate_demo_corpus
from onmt_npmi.datasets.prepare import prepare_corpus

STEPS = 50
SETTINGS = {"enc_layers": 1, "dec_layers": 1, "hidden_size": 8, "word_vec_size": 8, "transformer_ff": 8}

# VmHWM starts anew in each program, unlike `ru_maxrss`.
MEASURE = """
import atexit, pathlib
from onmt_npmi.cli.main import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
main()
"""


def peak_mib(*arguments: object) -> float:
    output = subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, arguments)])
    return int(output.split()[-1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[100_000, 1_000_000])
    sizes = parser.parse_args().sizes
    splits = generate_demo_corpus().splits
    pairs = sorted(splits.train, key=lambda pair: len(pair[0] + pair[1]))[:1000]  # short ones are quick
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        settings = SETTINGS | {"heads": 1, "batch_size": 400, "valid_steps": STEPS}
        prepared = prepare_corpus(splits, folder, vocab_size=500, steps=STEPS, settings=settings)
        peak_mib("train", "-config", prepared.config)
        model = folder / "run" / f"model_step_{STEPS}.pt"
        source, target, scores, page = (folder / name for name in ("big.de", "big.en", "big.tsv", "big.html"))
        corpus = ["--src", source, "--tgt", target]

        print("| Pairs | `score` | `filter --keep` | `report` | The page |\n|---|---|---|---|---|")
        for size in sizes:
            with source.open("w", encoding="utf-8") as sources, target.open("w", encoding="utf-8") as targets:
                for index in range(size):  # every source with every target
                    sources.write(f"{pairs[index % len(pairs)][0]}\n")
                    targets.write(f"{pairs[(index + index // len(pairs)) % len(pairs)][1]}\n")
            peaks = [
                peak_mib("score", "--model", model, *corpus, "--out", scores, "--device", "cpu"),
                peak_mib("filter", "--scores", scores, *corpus, "--out", folder / "cut", "--keep", 0.8),
                peak_mib("report", "--scores", scores, *corpus, "--out", page),
            ]
            cells = [
                f"{size:,}",
                *(f"{peak:.0f} MiB" for peak in peaks),
                f"{page.stat().st_size // 1024} KiB",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
