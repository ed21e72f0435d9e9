"""The many-files loop: in order, on all cores, and past any file that fails."""

import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from ptl_cli.errors import PtlError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Progress(NamedTuple):
    done: int
    total: int
    detail: str


OnProgress = Callable[[Progress], None]


def ignore_progress(_: Progress) -> None:
    pass


def map_in_order(
    work: Callable[[Item], Result], items: Sequence[Item], on_progress: OnProgress = ignore_progress
) -> Generator[Result | PtlError, None, None]:
    """Each item's result, or the error that it raised. Only a few are in memory at a time."""

    def attempt(item: Item) -> Result | PtlError:
        try:
            return work(item)
        except PtlError as error:
            return error

    workers = usable_cores()
    pool = ThreadPoolExecutor(workers)  # codecs and OpenCV release the GIL
    pending: deque[Future[Result | PtlError]] = deque()
    try:
        for done in range(len(items)):
            for item in items[done + len(pending) : done + 4 * workers]:
                pending.append(pool.submit(attempt, item))
            yield pending.popleft().result()
            on_progress(Progress(done + 1, len(items), f"{done + 1:,} of {len(items):,}"))
    finally:
        pool.shutdown(cancel_futures=True)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
