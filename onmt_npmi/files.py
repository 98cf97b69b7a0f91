"""Outputs have one writer at a time, and appear whole or not at all."""

import errno
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from onmt_npmi.errors import UserError

PARTIAL_SUFFIX = ".partial"

_LOCK_SUFFIX = ".lock"
_FAILED_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)  # these come without a file's name


class OutputBusy(UserError):
    """Another process or thread is writing the same output."""


def sole_writer(path: Path, *, wait: bool = False) -> AbstractContextManager[Path]:
    """Claim a file, a run's prefix, or a folder that is replaced as a whole. A thread may nest its claims.

    The block gets a free path beside `path` for unfinished work. Whatever is there goes when the block
    ends or, after a kill, when the next writer comes.
    """
    return _claim(path.resolve(), path, wait=wait)


def sole_writer_in(folder: Path) -> AbstractContextManager[Path]:
    """The same for a folder that is filled in place. It is made if need be, and nothing is put beside it."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder}: is a file; name a folder")
    return _claim(folder.resolve() / "onmt-npmi", folder, wait=False)


def clear_leftovers(prefix: Path) -> None:
    """Remove what killed writers left of any output whose path begins with `prefix`."""
    for path in list(prefix.parent.glob(".*")):
        if path.name.startswith(f".{prefix.name}") and path.suffix in (PARTIAL_SUFFIX, _LOCK_SUFFIX):
            with suppress(OutputBusy), sole_writer(path.with_name(path.stem[1:])):
                pass


@contextmanager
def atomic_write(path: Path, *, binary: bool = False) -> Iterator[IO[Any]]:
    """Write beside `path`, and take its place only once all is on disk. Text is UTF-8 with LF."""
    if path.exists() and not (path.is_file() or path.is_dir()):  # root could replace even /dev/null
        raise UserError(f"{path}: is a pipe or a device; name a file")
    with sole_writer(path) as partial:
        if partial.exists():
            raise UserError(f"{path}: is named for two outputs at once")
        try:
            with partial.open("wb") if binary else partial.open("w", encoding="utf-8", newline="\n") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path.resolve())
        finally:
            partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with atomic_write(path) as file:
        json.dump(content, file, indent=1, ensure_ascii=False)
        file.write("\n")


@contextmanager
def _claim(target: Path, shown: Path, *, wait: bool) -> Iterator[Path]:
    """The system frees the lock of a killed process, so a lock file alone holds nobody up."""
    partial, lock_file = (target.parent / f".{target.name}{end}" for end in (PARTIAL_SUFFIX, _LOCK_SUFFIX))
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file, is_singleton=True)
    try:
        try:
            held = lock.acquire(blocking=wait)
        except Timeout:
            raise OutputBusy(
                f"{shown}: another process is writing here; wait for it to end, or choose another output"
            ) from None
        with held:
            if lock.lock_counter > 1:
                yield partial
                return
            try:
                _remove(partial)
                yield partial
            finally:
                _remove(partial)
                # No race while it is still held: filelock rejects a lock whose file was unlinked meanwhile.
                lock_file.unlink(missing_ok=True)
    except OSError as error:
        unnamed = error.filename is None and error.errno in _FAILED_WRITE
        if unnamed or str(error.filename) in (str(partial), str(lock_file)):
            error.filename = str(shown)
        raise


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
