"""Training on the CPU frees and allocates the same large tensors in every step."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """By default glibc returns them to the system, and the next step pays for the page faults again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)  # the most that it allows
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
