"""Sharing the cores within one piece of work."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

from ptl_cli.batch import Item, Result, usable_cores

_lock = threading.Lock()
_users = 0
_limit = ExitStack()


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(work, items))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """After each of a fit's small products, BLAS's threads would spin on the cores OpenCV needs.

    The setting is the whole process's, so the last fit to finish puts it back.
    """
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


_libraries = cache(ThreadpoolController)
