"""One writer for each output."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from onmt_npmi.errors import UserError
from onmt_npmi.files import OutputBusy, atomic_write, clear_leftovers, sole_writer, sole_writer_in, write_json

WRITER = """
import sys, pathlib
from onmt_npmi import files
with getattr(files, sys.argv[1])(pathlib.Path(sys.argv[2])) as scratch:
    if isinstance(scratch, pathlib.Path):
        scratch.mkdir()
        (scratch / "corpus").touch()
    print(flush=True)
    input()
"""


@contextmanager
def writer_that_gets_killed(claim, path):
    command = [sys.executable, "-c", WRITER, claim.__name__, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        try:
            yield
        finally:
            process.kill()


def names(folder):
    return sorted(path.name for path in folder.rglob("*"))


@pytest.mark.parametrize("claim", [atomic_write, sole_writer, sole_writer_in])
def test_a_second_writer_is_refused_and_the_next_clears_up_after_a_kill(tmp_path, claim):
    out = tmp_path / "out"
    with writer_that_gets_killed(claim, out):
        before = names(tmp_path)
        with pytest.raises(OutputBusy, match=f"^{out}: another process"), claim(out):
            pass
        assert names(tmp_path) == before
    with claim(out):
        assert "corpus" not in names(tmp_path)
    assert names(tmp_path) == ([] if claim is sole_writer else ["out"])


def test_a_claim_covers_every_name_of_the_file_and_lets_its_holder_write(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "out")
    with sole_writer(tmp_path / "out"), ThreadPoolExecutor(1) as other:
        write_json(tmp_path / "out", 1)
        with pytest.raises(OutputBusy):
            other.submit(write_json, tmp_path / "link", 2).result()
    assert (tmp_path / "out").read_text() == "1\n"


def test_one_file_cannot_be_two_outputs(tmp_path):
    with pytest.raises(UserError, match="two outputs"), atomic_write(tmp_path / "out"):
        write_json(tmp_path / "out", 1)
    assert names(tmp_path) == []


def test_removing_the_lock_file_never_lets_two_writers_in(tmp_path):
    def write(_):
        with suppress(OutputBusy), sole_writer(tmp_path / "out"):
            (tmp_path / "inside").touch(exist_ok=False)
            (tmp_path / "inside").unlink()
            return True

    with ThreadPoolExecutor(4) as pool:
        assert any(list(pool.map(write, range(500))))


def test_only_the_dead_writers_leftovers_are_cleared(tmp_path):
    (tmp_path / ".other_step_1.pt.partial").touch()
    with writer_that_gets_killed(atomic_write, tmp_path / "model_step_1.pt"):
        clear_leftovers(tmp_path / "model_step_")
        assert ".model_step_1.pt.partial" in names(tmp_path)
    clear_leftovers(tmp_path / "model_step_")
    assert names(tmp_path) == [".other_step_1.pt.partial"]


@pytest.mark.parametrize("claim", [atomic_write, sole_writer, sole_writer_in])
def test_a_failed_write_names_its_output(tmp_path, claim):
    with pytest.raises(OSError, match="full") as failure, claim(tmp_path / "out"):
        raise OSError(errno.ENOSPC, "full")
    assert failure.value.filename == str(tmp_path / "out")


def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UserError, match="pipe or a device"):
        write_json(tmp_path / "pipe", 1)
    assert (tmp_path / "pipe").is_fifo()
