"""CTranslate2's Linux wheels need cuBLAS 12 on a GPU, and current torch brings cuBLAS 13."""

import ctypes
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata

from onmt_npmi.errors import UserError

_PACKAGE = "nvidia-cublas-cu12"
_LIBRARIES = "libcublasLt.so.12", "libcublas.so.12"  # the second needs the first


@cache
def load_cublas() -> None:
    """Call this before CTranslate2 uses a GPU.

    It asks for the library by name at its first product. The loader does not search pip's folders, but it
    does answer with a library that is already loaded.
    """
    if sys.platform != "linux":
        return
    with suppress(OSError):  # torch's own, or the system's
        ctypes.CDLL(_LIBRARIES[-1])
        return
    try:
        package = metadata.distribution(_PACKAGE)
        for name in _LIBRARIES:
            ctypes.CDLL(str(package.locate_file(f"nvidia/cublas/lib/{name}")))
    except (metadata.PackageNotFoundError, OSError) as error:
        raise UserError(
            f"CTranslate2 needs cuBLAS 12 on a GPU ({error}); run `pip install {_PACKAGE}`, or use the CPU"
        ) from None
