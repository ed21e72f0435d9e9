"""Tuning the C allocator, for jobs that have the process to themselves."""

import ctypes
import platform

from ptl_cli import native

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # glibc's names
_KEPT_BYTES = 2**30


def keep_freed_memory(across_threads: bool = False) -> None:
    """For the rest of the process. glibc would return each photo or feature map to the system,
    and faulting it in again costs as much as a convolution.

    Other threads than the first have heaps too small for a photo, unless they share that one's.
    """
    if native.is_enabled() and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
        mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES)
        if across_threads:
            mallopt(_M_ARENA_MAX, 1)
