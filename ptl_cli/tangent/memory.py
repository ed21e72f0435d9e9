"""Refusing, before any work, a matrix that cannot fit in memory."""

import math
import os
from contextlib import suppress
from pathlib import Path

from ptl_cli.errors import InputError

_USABLE_SHARE = 0.75
_KERNEL_ENTRY_BYTES = 12  # a float32 distance, and its kernel value in libsvm's float64
_UNKNOWN_MEMORY = 16 * 2**30
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_matrix_fits(rows: int, columns: int) -> None:
    if 4 * rows * columns > usable_bytes():
        raise InputError(
            f"{rows:,} x {columns:,} distances pass the limit of {usable_bytes() / 1e9:.1f} GB "
            "on this machine; take fewer rows at a time"
        )


def check_kernel_fits(count: int) -> None:
    if count > most_kernel_side():
        needed = _KERNEL_ENTRY_BYTES * count**2
        raise InputError(
            f"the kernel matrix of {count:,} images needs {needed / 1e9:.1f} GB, "
            f"and this machine's limit is {most_kernel_side():,} images; "
            "use fewer, or tangent-knn (TangentKNN), which needs no such matrix"
        )


def most_kernel_side() -> int:
    return math.isqrt(usable_bytes() // _KERNEL_ENTRY_BYTES)


def usable_bytes() -> int:
    total = _UNKNOWN_MEMORY
    if hasattr(os, "sysconf"):
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no such limit, or "max"
            total = min(total, int(Path(name).read_text()))
    return int(total * _USABLE_SHARE)
