import json

import pytest

from benchmarks import report
from benchmarks.tables import GPU_SHAPES

SETTING = {
    "device": "gpu",
    "hardware": "A card",
    "versions": {},
    "copy_bytes_per_second": 1e12,
    "matmul_operations_per_second": 1e14,
    "tiny": False,
}


def row(contender, seconds):
    figures = {"seconds": seconds, "kernel_seconds": seconds, "floor_seconds": 1e-4, "peak_bytes": 1e6}
    return {"operation": "head", "shape": GPU_SHAPES[0], "contender": contender} | figures


@pytest.fixture
def publish(tmp_path, monkeypatch):
    (tmp_path / "results").mkdir()
    monkeypatch.setattr(report, "HERE", tmp_path)
    monkeypatch.setattr(report, "PAGE", tmp_path / "page.md")
    report.PAGE.write_text("<!-- kernels:start -->\n<!-- kernels:end -->")

    def run(*lines):
        (tmp_path / "rows.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
        report.take_in(tmp_path / "rows.jsonl")
        report.redraw()
        return report.PAGE.read_text()

    return run


def test_a_run_that_was_cut_short_publishes_its_rows(publish):
    page = publish(SETTING, row("three matmuls", 2e-4), row("triton", 3e-4))
    assert "three matmuls, eager | ≤ 1.35x | 1.50x | **no**" in page
    assert "form of Liger | ≥ 1.00x | not measured" in page


@pytest.mark.parametrize(
    ("lines", "message"),
    [([SETTING], "no finished row"), ([SETTING | {"tiny": True}, row("triton", 1)], "rehearsal")],
)
def test_what_measured_nothing_replaces_no_figures(publish, tmp_path, lines, message):
    with pytest.raises(SystemExit, match=message):
        publish(*lines)
    assert not any((tmp_path / "results").iterdir())
