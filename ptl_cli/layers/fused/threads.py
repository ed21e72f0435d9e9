"""Running a kernel's shares side by side.

After each of its operators, torch's OpenMP threads spin for milliseconds, waiting for the next.
Threads of our own would fight them for the cores and gain nothing, so we borrow torch's.
"""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
_first_process = os.getpid()


def run_shares(work: Callable[[int], None], count: int) -> None:
    """Call `work(0)` to `work(count - 1)`, on as many threads."""
    if count == 1:
        work(0)
    elif _openmp_parallel is not None and os.getpid() == _first_process:  # OpenMP hangs in a fork
        _run_on_openmp(_openmp_parallel, work, count)
    else:
        list(_pool(os.getpid()).map(work, range(count)))


def _run_on_openmp(parallel: Callable[..., int], work: Callable[[int], None], count: int) -> None:
    waiting = iter(range(count))
    errors: list[BaseException] = []

    def take_shares(_: int) -> None:
        try:
            for share in waiting:
                work(share)
        except BaseException as error:  # ctypes would print it and carry on
            errors.append(error)

    parallel(_Task(take_shares), None, torch.get_num_threads(), 0)
    if errors:
        raise errors[0]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A pool for each process, since a forked one inherits the pool without its threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix=f"ptl-{process}")
