"""Run the kernel benchmarks, and write their tables and plot into docs/benchmarks.md.

python -m benchmarks.report --run       measure on this machine: on its GPU, if it has one
python -m benchmarks.report RAW.json    take in a run that pytest-benchmark saved elsewhere
python -m benchmarks.report             only redraw, from benchmarks/results/
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.plot import draw
from benchmarks.tables import Run, render

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "benchmarks.md"
SUITES = "test_head.py", "test_weights.py", "test_three_heads.py"


def measure(raw: Path) -> None:
    suites = [HERE / name for name in SUITES]
    options = "-q", "--benchmark-columns=median,min,rounds", f"--benchmark-json={raw}"
    subprocess.run([sys.executable, "-m", "pytest", *suites, *options], check=True)


def take_in(raw: Path) -> None:
    """Keep each row's figures, and none of what pytest-benchmark knows of the host."""
    saved = json.loads(raw.read_text())
    setting = saved["setting"]
    if setting.pop("tiny"):
        sys.exit(f"{raw} is a rehearsal at tiny sizes, so its figures are not kept")
    rows = []
    for benchmark in saved["benchmarks"]:
        row, statistics = benchmark["extra_info"], benchmark["stats"]
        calls = row.pop("calls_per_round")
        # Other tenants of a CPU only ever add time. A GPU's fastest round is its coolest, so take its median.
        typical = "min" if setting["device"] == "cpu" else "median"
        times = {
            "seconds": typical,
            "fastest_seconds": "min",
            "median_seconds": "median",
            "slowest_seconds": "max",
        }
        rows.append(row | {name: statistics[key] / calls for name, key in times.items()})
    path = HERE / "results" / f"kernels-{setting['device']}.json"
    path.write_text(json.dumps(setting | {"rows": rows}, indent=1) + "\n")


def redraw() -> None:
    runs = [Run(**json.loads(path.read_text())) for path in sorted(HERE.glob("results/kernels-*.json"))]
    generated = re.compile(r"(?<=<!-- kernels:start -->\n).*(?=<!-- kernels:end -->)", re.DOTALL)
    PAGE.write_text(generated.sub(lambda _: render(runs), PAGE.read_text()))
    draw(runs, PAGE.with_suffix(".svg"))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("raw", nargs="?", type=Path)
    source.add_argument("--run", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.run:
            arguments.raw = Path(folder) / "raw.json"
            measure(arguments.raw)
        if arguments.raw:
            take_in(arguments.raw)
    redraw()


if __name__ == "__main__":
    main()
