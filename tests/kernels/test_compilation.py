"""The kernels as the compiler builds them for real GPUs; none is needed. Run on both Triton versions."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import npmi_kernels

pytest.importorskip("triton")

PER_TOKEN = {"sentence_scores_kernel", "batch_weights_kernel"}  # a few bytes a token: width is of no account


@pytest.fixture(scope="module", params=[80, 90], ids=["sm_80", "sm_90"])
def compiled(request):
    command = [sys.executable, Path(__file__).with_name("ahead_of_time.py"), str(request.param), "300"]
    return json.loads(subprocess.check_output(command)) | {"capability": request.param}


def test_every_kernel_compiles_to_fast_deterministic_code(compiled):
    sources = (Path(npmi_kernels.__file__).parent / "triton_ops").glob("*.py")
    kernels = {name for path in sources for name in re.findall(r"def (\w+_kernel)\(", path.read_text())}
    assert {build["kernel"] for build in compiled["builds"]} == kernels
    for build in compiled["builds"]:
        assert build["spilled_bytes"] == 0, build
        assert not build["atomics"], build
        assert build["wide_loads"] or build["kernel"] in PER_TOKEN, build
        if build["kernel"] in {"project_kernel", "logit_gradients_kernel"}:
            assert build["wide_stores"], build
        assert build["wgmma"] == (build["kernel"] == "project_kernel" and compiled["capability"] == 90), build


def test_the_interpreted_tests_emulate_every_approximate_instruction(compiled):
    assert {name for build in compiled["builds"] for name in build["approximations"]} == {"ex2", "div"}


def test_three_hundred_batch_shapes_compile_nothing_more(compiled):
    assert compiled["later_builds"] == []
