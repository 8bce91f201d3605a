"""Keeping freed memory at hand between one block and the next."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_KEPT_BYTES, _LARGEST_BYTES = 128 * 2**20, 32 * 2**20


def keep_freed_memory() -> None:
    """glibc hands large buffers straight back, and faulting them in again took a tenth of a run."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
        mallopt(_M_TOP_PAD, _KEPT_BYTES // 2)
