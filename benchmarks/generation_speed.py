"""Sentences a second of back-translation's generation step and of `onmt_translate`, on the CPU.

python benchmarks/generation_speed.py --model M --config TRAIN.yaml --src TEXT --ref TEXT [--beam 4]

Each contender runs in this process, from its model's files to its output file. So loading the model is
timed. Python's imports are not, nor is the export, which all shards share. They take turns, and each one's
best time counts. The config is the one that trained the model: the shortlist comes from its target text.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from itertools import islice
from pathlib import Path

import ctranslate2
import sacrebleu
import torch
from onmt.bin import translate as onmt_translate

from onmt_npmi.backtranslation.configs import learnt_text
from onmt_npmi.backtranslation.synthesis import MODEL, TRANSLATIONS, export, generate
from onmt_npmi.checkpoints.export import export_pytorch
from onmt_npmi.systems.steps import write_lines
from onmt_npmi.systems.training import Config, read_config
from onmt_npmi.text.lines import read_lines
from onmt_npmi.translation.decoding import Decoding

BASELINE = "onmt_translate"


def run_stock(config: Path, source: Path, decoding: Decoding, *extra: str) -> Path:
    """With a length limit like ours; the export's config would let a loop run to 250 tokens."""
    sys.argv = [BASELINE, "-config", str(config), "-src", str(source), "-output", "stock.txt", *extra]
    sys.argv += ["-beam_size", str(decoding.beam_size), "-max_length_ratio", "2", "-log_file_level", "ERROR"]
    with redirect_stdout(sys.stderr):
        onmt_translate.main()
    return Path("stock.txt")


def run_ours(model: Path, source: Path, decoding: Decoding) -> Path:
    generate(Path(), model=model, shard=source, decoding=decoding)
    return Path(TRANSLATIONS)


def prepare(model: Path, config: Config, source: Path, decoding: Decoding) -> dict[str, Callable[[], Path]]:
    stock = partial(run_stock, export_pytorch(model, Path("stock.pt")), source, decoding)
    contenders = {BASELINE: stock, f"{BASELINE} -batch_size 128": partial(stock, "-batch_size", "128")}
    learnt = learnt_text(config)
    variants = {"no shortlist": (None, []), "float32": (None, learnt), "int8": ("int8", learnt)}
    for name, (quantization, text) in variants.items():
        export(Path(name), model=model, quantization=quantization, learnt=text)
        contenders[f"backtranslate, {name}"] = partial(run_ours, Path(name, MODEL), source, decoding)
    return contenders


def race(
    contenders: dict[str, Callable[[], Path]], references: list[str], turns: int
) -> dict[str, dict[str, float]]:
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    outputs = {}
    for _ in range(turns):
        for name, run in contenders.items():
            start = time.perf_counter()
            path = run()
            seconds[name].append(time.perf_counter() - start)
            outputs[name] = list(read_lines(path))
    return {
        name: {
            "sentences_per_second": round(len(lines) / min(seconds[name]), 1),
            "ratio": round(min(seconds[BASELINE]) / min(seconds[name]), 2),
            "bleu": round(sacrebleu.corpus_bleu(lines, [references]).score, 2),
            "same_lines": sum(one == other for one, other in zip(lines, outputs[BASELINE], strict=True)),
        }
        for name, lines in outputs.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "config", "src", "ref"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    for name, default in {"lines": 1000, "beam": 4, "threads": 1, "turns": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    torch.set_num_threads(arguments.threads)
    model, config = arguments.model.resolve(), read_config(arguments.config)
    lines, references = (
        list(islice(read_lines(path), arguments.lines)) for path in (arguments.src, arguments.ref)
    )
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_lines(Path("source.txt"), lines)
        contenders = prepare(model, config, Path("source.txt"), Decoding(beam_size=arguments.beam))
        found = race(contenders, references, arguments.turns)
    setup = {"lines": len(lines), "beam": arguments.beam, "threads": arguments.threads}
    versions = {"torch": torch.__version__, "ctranslate2": ctranslate2.__version__}
    print(json.dumps({**setup, **versions, "contenders": found}, indent=1))


if __name__ == "__main__":
    main()
