"""Small steps for the runner's tests. Their processes import this module."""

import os
import signal
import time
from pathlib import Path

from onmt_npmi.errors import UserError


def join(folder, *, parts, note=None):
    text = "".join(part.read_text() if isinstance(part, Path) else part for part in parts)
    (folder / "out").write_text(text)


def fail(folder, *, how):
    if how == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    raise UserError("no such thing") if how == "refused" else ZeroDivisionError("a bug")


def fail_once(folder):
    """Succeeds only if it finds what its first try left."""
    if not (folder / "half").exists():
        (folder / "half").touch()
        raise UserError("interrupted")


def meet(folder, *, names):
    """Ends only if all the steps in `names` run at the same time."""
    (folder / "here").write_text(os.environ["CUDA_VISIBLE_DEVICES"])
    wait_until(lambda: all((folder.parent / name / "here").exists() for name in names))


def stop_scheduler(folder, *, pid):
    signal.signal(signal.SIGTERM, lambda *_: (folder / "saved").touch())
    os.kill(pid, signal.SIGTERM)
    wait_until((folder / "saved").exists)
    raise SystemExit(128 + signal.SIGTERM)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
