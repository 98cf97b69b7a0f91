"""The steps' slow imports, done once in the server that they are forked from."""

import sys
from importlib import import_module

sys.modules["cupy"] = None  # type: ignore[assignment]  # OpenNMT-py's spaCy would start CUDA through it
try:
    for name in ("training.launch", "translation.ctranslate2_engine", "checkpoints.to_ctranslate2"):
        import_module(f"onmt_npmi.{name}")
    import_module("torch._dynamo")  # torch's optimisers would, at their first use
finally:
    del sys.modules["cupy"]
