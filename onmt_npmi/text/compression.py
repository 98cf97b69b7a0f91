"""Files that are compressed as their suffix says."""

import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from onmt_npmi.errors import UserError
from onmt_npmi.files import atomic_write

_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "backports.zstd"}


def plain_suffix(path: Path) -> str:
    """`.tsv` for `corpus.TSV.gz`."""
    return (path.with_suffix("") if _module(path) else path).suffix.lower()


@contextmanager
def read_bytes(path: Path | str) -> Iterator[IO[bytes]]:
    module = _module(path)
    with Path(path).open("rb") as file:
        if not module:
            yield file
            return
        try:
            with module.open(file) as unpacked:
                yield unpacked
        except (EOFError, OSError, zlib.error, getattr(module, "ZstdError", lzma.LZMAError)) as error:
            raise UserError(f"{path}: damaged {module.__name__.split('.')[-1]} file ({error})") from None


@contextmanager
def write_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all."""
    module = _module(path)
    with atomic_write(path, binary=True) as file:
        if not module:
            yield file
            return
        # gzip would record the time and the unfinished file's name.
        gzip = module.__name__ == "gzip"
        with module.GzipFile("", "wb", 6, file, mtime=0) if gzip else module.open(file, "wb") as packed:
            packed.write(b"")  # or an empty zstd file has no frame
            yield packed


def _module(path: Path | str) -> Any:
    name = _MODULES.get(Path(path).suffix.lower())
    return name and import_module(name)
