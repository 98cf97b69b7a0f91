"""Compile, with no GPU, every kernel that the public functions would launch, and print what came out.

    python tests/kernels/ahead_of_time.py CAPABILITY [BATCHES]

A process of its own, because Triton chooses between interpreter and compiler at import. Launches go through
Triton's own specialisation and cache, so the count of builds is the one that a GPU would see.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

os.environ.pop("TRITON_INTERPRET", None)

import torch
import triton

from npmi_kernels import backends, linear_cross_entropy, npmi_weights

SIZE, VOCABULARY = 512, 203


def pretend_to_have_a_gpu(capability):
    """Returns the options that a launch needs in order to compile without one."""
    if triton.__version__.startswith("2."):
        from triton.compiler import compiler

        compiler.get_cuda_capability = lambda _: capability
        compiler.make_stub = lambda *_, **__: None
        compiler.CompiledKernel = lambda fn, stub, metadata, asm: SimpleNamespace(asm=asm)
        sys.modules["triton.compiler"].CompiledKernel = compiler.CompiledKernel
        return {"device_type": "cuda", "device": 0, "num_stages": 3}
    from triton.backends.compiler import GPUTarget

    driver = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    triton.runtime.driver.set_active(driver)
    return {}


def record_builds(options):
    builds, run = {}, triton.JITFunction.run

    def compile_only(kernel, *arguments, **settings):
        build = run(kernel, *arguments, **(options | settings | {"warmup": True}))
        builds[id(build)] = kernel.__name__, str(getattr(arguments[0], "dtype", None)), build

    triton.JITFunction.run = compile_only
    backends._triton_fault = lambda device, dtype: None  # nothing runs, so there is nothing to check
    return builds


def launch_everything(sentences, length, source_length, dtype):
    target, source = torch.zeros(sentences, length).long(), torch.zeros(sentences, source_length).long()
    logits = [torch.empty(*ids.shape, VOCABULARY, dtype=dtype) for ids in (target, target, source)]
    npmi_weights(*logits, target, source, backend="triton")
    shapes = (target.numel(), SIZE), (VOCABULARY, SIZE), (VOCABULARY,)
    layer = [torch.zeros(shape, dtype=dtype, requires_grad=True) for shape in shapes]
    scores = linear_cross_entropy(*layer, target.flatten(), label_smoothing=0.1, backend="triton")
    scores.loss.sum().backward()


def describe(name, dtype, build):
    cuobjdump = next(Path(triton.__file__).parent.rglob("cuobjdump"), "cuobjdump")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(build.asm["cubin"])
        usage = subprocess.check_output([cuobjdump, "--dump-resource-usage", file.name], text=True)
    ptx = build.asm["ptx"]
    return {
        "kernel": name,
        "dtype": dtype,
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "spilled_bytes": int(re.search(r"STACK:(\d+)", usage)[1]),
        "wide_loads": bool(re.search(r"ld\.global\S*\.v4\.b32|cp\.async\.cg", ptx)),
        "wide_stores": bool(re.search(r"st\.global\S*\.v4\.b32", ptx)),
        "wgmma": "wgmma" in ptx,
        "approximations": sorted(set(re.findall(r"\b(\w+)\.(?:approx|full)\.", ptx))),
        "atomics": bool(re.search(r"\b(atom|red)\.", ptx)),
    }


def main(capability, batches=0):
    builds = record_builds(pretend_to_have_a_gpu(capability))
    dtypes = torch.float32, torch.float16, torch.bfloat16
    for dtype in dtypes:
        launch_everything(3, 5, 7, dtype)
    first = [describe(*build) for build in builds.values()]
    draw = random.Random(0).randint
    for batch in range(batches):
        launch_everything(draw(1, 17), draw(1, 33), draw(1, 33), dtypes[batch % 3])
    print(json.dumps({"builds": first, "later_builds": [name for name, *_ in builds.values()][len(first) :]}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
