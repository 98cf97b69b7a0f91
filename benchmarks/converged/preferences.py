"""Does `prefer` improve a trained model, and more than the same steps of plain training do?

python -m benchmarks.converged.preferences MODEL --train SOURCE REFERENCE --test SOURCE REFERENCE --out FOLDER

It needs the extra `encoder`. Further options, such as --beta, go to both runs of `prefer`.
"""

import argparse
import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import onmt_npmi
from onmt_npmi.files import write_json
from onmt_npmi.preferences.likelihoods import encode, log_probabilities
from onmt_npmi.preferences.records import read_preferences
from onmt_npmi.preferences.samples import PREFERENCES, SHARD_LINES
from onmt_npmi.preferences.selection import spelling
from onmt_npmi.systems.steps import write_lines
from onmt_npmi.text.config import read_yaml
from onmt_npmi.text.lines import count_parallel, read_lines

METRICS = ["bleu", "chrf", "similarity", "omitted", "added", "hallucinated"]


def prefer(model: Path, out: Path, stages: int, *options: Path | str) -> Path:
    arguments = ["prefer", "--model", model, "--out", out, "--stages", stages, *options]
    subprocess.run([sys.executable, "-m", "onmt_npmi", *map(str, arguments)], check=True)
    return out / "model.pt"


def train_plainly(dpo: Path, train: list[Path], out: Path) -> Path:
    """The steps, batches and rate of the one-stage run in `dpo`, on the references of its sources."""
    shutil.rmtree(out, ignore_errors=True)  # or an earlier run would pass for finished
    pairs = zip(*map(read_lines, train), strict=True)
    reference_of = {spelling(source): reference for source, reference in pairs}
    sources = [each.source for each in read_preferences(dpo / "data" / "stage-1.jsonl")]
    write_lines(out / "train.src", sources)
    write_lines(out / "train.tgt", (reference_of[spelling(source)] for source in sources))
    config = read_yaml(dpo / "stage-1" / "train.yaml")
    run = onmt_npmi.train(
        {key: value for key, value in config.items() if not key.startswith("dpo_")},
        data={"train": {"path_src": out / "train.src", "path_tgt": out / "train.tgt"}},
        save_model=out / "model",
        objective="ce",
        dropout=[0.1],
        label_smoothing=0.1,
        normalization="tokens",
    )
    return run.last(1)[0]


def leads(model: Path, held_out: Path) -> np.ndarray:
    """[preferences] the chosen translation's log-probability, less the rejected one's."""
    loaded = onmt_npmi.load_model(model)
    return log_probabilities(loaded, encode(loaded, read_preferences(held_out))) @ (1, -1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", type=Path)
    for name in ("--train", "--test"):
        parser.add_argument(name, type=Path, nargs=2, metavar=("SOURCE", "REFERENCE"), required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rank-by", default="chrf")
    args, options = parser.parse_known_args()

    first = args.out / "one-stage"
    sampling = "--src", args.train[0], "--ref", args.train[1], "--rank-by", args.rank_by
    dpo = prefer(args.model, first, 1, *sampling, *options)
    shards = math.ceil(count_parallel(args.train) / SHARD_LINES)  # a longer run may have left more
    paths = sorted(first.glob(f"samples/*/{PREFERENCES}"))[:shards]
    sampled = (line for path in paths for line in read_lines(path))
    write_lines(preferences := args.out / "preferences.jsonl", sampled)
    models = {
        "untuned": args.model,
        "plain training": train_plainly(first, args.train, args.out / "plain"),
        "DPO": dpo,
        "three stages": prefer(args.model, args.out / "stepwise", 3, "--preferences", preferences, *options),
    }

    source, reference = args.test
    outputs = {name: onmt_npmi.translate(model, source) for name, model in models.items()}
    scores = onmt_npmi.evaluate(outputs, reference, sources=source, metrics=METRICS).scores
    lead = {name: leads(model, first / "data" / "held-out.jsonl") for name, model in models.items()}
    reference_length = sum(map(len, read_lines(reference)))
    results = {
        name: {
            "accuracy": float((lead[name] > 0).mean()),
            "reward_accuracy": float((lead[name] > lead["untuned"]).mean()),
            "length_ratio": sum(map(len, outputs[name])) / reference_length,
            **{metric: score.value for metric, score in scores[name].items()},
            "p": {
                metric: score.difference.p_value for metric, score in scores[name].items() if score.difference
            },
        }
        for name in models
    }
    write_json(args.out / "results.json", {"held_out": len(lead["untuned"]), "models": results})


if __name__ == "__main__":
    main()
