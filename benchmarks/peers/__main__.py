"""Try a peer's settings on the CPU model of `benchmarks.step`, which makes the comparison itself.

python -m benchmarks.peers Eole '{}' '{torch_compile: true}'
"""

import argparse
import tempfile
from pathlib import Path

import yaml

from benchmarks import peers, step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers.PEERS)
    parser.add_argument("trials", nargs="*", type=yaml.safe_load, help="each a mapping of the peer's keys")
    parser.add_argument("--steps", type=int, default=24, help="to time, after four that are not")
    parser.add_argument("--environments", type=Path, default=peers.ROOT, help="the folder of .venv-NAME")
    arguments = parser.parse_intermixed_args()
    keys = yaml.safe_load(step.RECIPE.read_text(encoding="utf-8")) | step.CPU[0]
    keys |= {"report_every": 4, "train_steps": 4 + arguments.steps}
    with tempfile.TemporaryDirectory() as scratch:
        keys |= step.write_corpus(Path(scratch), keys["src_vocab_size"])
        for changes in arguments.trials or [{}]:
            result = peers.measure(arguments.peer, keys, Path(scratch), 1, arguments.environments, changes)
            print(changes, result, flush=True)


if __name__ == "__main__":
    main()
