"""Time whole training steps, ours beside the stock trainer's.

    python -m benchmarks.step [--out benchmarks/results] [--rehearse | --redraw]

Each contender is a real `onmt_train` run in its own process, on the same corpus of random words with
realistic lengths. Its time is that between its reports, so reading the data counts.
"""

import argparse
import json
import logging
import math
import multiprocessing
import platform
import re
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from onmt_npmi.training.launch import train

ROOT = Path(__file__).parent.parent
RECIPE, PAGE = ROOT / "configs/iwslt14-de-en.yaml", ROOT / "docs/speed.md"
RESULTS = ROOT / "benchmarks/results"
STOCK_KEYS_ONLY = dict.fromkeys(
    [
        "objective",
        "weight_c0",
        "weight_r",
        "weight_tau",
        "weight_cap",
        "adam_eps",
        "param_init_normal_embeddings",
    ]
)
SMALL = {"enc_layers": 2, "dec_layers": 2, "hidden_size": 128, "word_vec_size": 128, "transformer_ff": 512}

# Set-up -> changes to the recipe, steps in a report, reports to skip, reports to time, rounds; contenders.
CPU = (
    {**SMALL, "src_vocab_size": 8000, "batch_size": 2048, "dropout": [0.1]},
    (4, 1, 3, 4),
    {"stock": STOCK_KEYS_ONLY, "ce": {"objective": "ce"}, "npmi": {}},
)
FP16, BF16 = {"model_dtype": "fp16"}, {"model_dtype": "bf16"}
GPU = (
    {"gpu_ranks": [0]},
    (10, 8, 7, 1),
    {
        "stock, fp16": STOCK_KEYS_ONLY | FP16 | {"self_attn_type": "scaled-dot-flash"},
        "npmi, bf16": BF16,
        "ce, bf16, cuda_graphs": BF16 | {"objective": "ce", "cuda_graphs": True},
        "npmi, bf16, cuda_graphs": BF16 | {"cuda_graphs": True},
        "npmi, bf16, torch_compile": BF16 | {"torch_compile": True},
    },
)

_REPORT = re.compile(r"Step +\d+/.*xent: (?P<xent>\S+); .*bsz: +\d+/ *(?P<tokens>\d+)/")


def processor() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return name[1] if name else platform.processor()


def write_corpus(folder: Path, vocabulary: int, pairs: int = 30_000) -> dict[str, Any]:
    generator = np.random.default_rng(1)
    words = [f"w{i}" for i in range(vocabulary - 4)]
    frequencies = 1 / np.arange(10, len(words) + 10)
    source = generator.lognormal(2.95, 0.6, pairs).clip(2, 120)  # a mean of 23 subwords
    for name, lengths in {"src": source, "tgt": source * generator.lognormal(0, 0.15, pairs)}.items():
        ends = np.ceil(lengths).astype(int).cumsum()
        ids = generator.choice(len(words), ends[-1], p=frequencies / frequencies.sum())
        (folder / name).write_text(
            "".join(" ".join(words[i] for i in row) + "\n" for row in np.split(ids, ends[:-1]))
        )
    (folder / "vocab").write_text("".join(f"{word}\n" for word in words))
    corpus = {"path_src": str(folder / "src"), "path_tgt": str(folder / "tgt"), "weight": 1}
    return {"data": {"train": corpus}, "src_vocab": str(folder / "vocab"), "bucket_size": pairs}


def measure(keys: dict[str, Any], folder: Path, skipped: int) -> dict[str, Any]:
    reports = []

    def note(record: logging.LogRecord) -> bool:
        if report := _REPORT.match(record.getMessage()):
            reports.append((record.created, float(report["xent"]), int(report["tokens"])))
        return False

    logging.getLogger("onmt").addFilter(note)
    (folder / "train.yaml").write_text(yaml.safe_dump({k: v for k, v in keys.items() if v is not None}))
    train(["-config", str(folder / "train.yaml")])
    if not 0 < reports[-1][1] < math.log(keys["src_vocab_size"]) + 1:
        raise RuntimeError(f"the loss is {reports[-1][1]}, so the time means nothing")
    periods = [1000 * (b[0] - a[0]) / keys["report_every"] for a, b in pairwise(reports[skipped - 1 :])]
    on_gpu = "gpu_ranks" in keys
    return {
        "hardware": torch.cuda.get_device_name()
        if on_gpu
        else f"{processor()}, {torch.get_num_threads()} threads",
        "periods": [round(period, 1) for period in periods],
        "target_tokens": round(statistics.mean(tokens for _, _, tokens in reports[skipped:])),
        "final_xent": reports[-1][1],
        "peak_mib": round(torch.cuda.max_memory_allocated() / 2**20) if on_gpu else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=RESULTS)
    parser.add_argument(
        "--rehearse", action="store_true", help="tiny sizes: checks the script, measures nothing"
    )
    parser.add_argument("--redraw", action="store_true", help="only rewrite the table in the docs")
    arguments = parser.parse_args()
    if arguments.rehearse and arguments.out == RESULTS:
        parser.error("a rehearsal needs an --out of its own")
    if not arguments.redraw:
        measure_all(arguments)
    if arguments.out == RESULTS:
        redraw()


def redraw() -> None:
    lines = [
        "| Hardware | Trainer | ms a step | Of the stock time | Target tokens a step |",
        "|---|---|---|---|---|",
    ]
    for device in ("cpu", "gpu"):
        if not (path := RESULTS / f"step-{device}.json").exists():
            lines.append(f"| {device.upper()} | | not measured | | |")
            continue
        record = json.loads(path.read_text())
        stock = next(iter(record["steps"].values()))["milliseconds"]
        for name, row in record["steps"].items():
            time = f"{row['milliseconds']:,.0f} ({min(row['periods']):,.0f} to {max(row['periods']):,.0f})"
            cells = (
                f"{row['hardware']}, torch {record['torch']}",
                name,
                time,
                f"{row['milliseconds'] / stock:.2f}",
            )
            lines.append(f"| {' | '.join(cells)} | {row['target_tokens']:,} |")
    before, start, rest = PAGE.read_text(encoding="utf-8").partition("<!-- step:start -->\n")
    PAGE.write_text(before + start + "\n".join(lines) + "\n" + rest[rest.index("<!-- step:end") :], "utf-8")


def measure_all(arguments: argparse.Namespace) -> None:
    device = (
        "gpu" if torch.cuda.device_count() else "cpu"
    )  # counting does not start CUDA, which a fork would break
    changes, (report_every, skipped, timed, rounds), contenders = GPU if device == "gpu" else CPU
    keys = yaml.safe_load(RECIPE.read_text(encoding="utf-8")) | changes
    if arguments.rehearse:
        keys |= SMALL | {"src_vocab_size": 200, "batch_size": 256}
    keys |= dict.fromkeys(["transforms", "valid_metrics", "keep_best"]) | {
        "keep_checkpoint": 0,
        "num_workers": 0,
    }
    keys |= {"report_every": report_every, "train_steps": report_every * (skipped + timed)}

    results: dict[str, Any] = {}
    arguments.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        keys |= write_corpus(Path(scratch), keys["src_vocab_size"]) | {"save_model": f"{scratch}/model"}
        for name, own in [*contenders.items()] * rounds:  # in turns, because a shared machine's speed drifts
            earlier = results.get(name, {}).get("periods", [])
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
                results[name] = process.submit(measure, keys | own, Path(scratch), skipped).result()
            results[name]["periods"] += earlier
            results[name]["milliseconds"] = round(statistics.median(results[name]["periods"]), 1)
            ratio = results[name]["milliseconds"] / next(iter(results.values()))["milliseconds"]
            print(f"{name}: {ratio:.2f} of the stock time; {results[name]}", flush=True)
            record = {"torch": torch.__version__, "python": platform.python_version(), "steps": results}
            (arguments.out / f"step-{device}.json").write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main()
