"""The many-files loop: in order, on all cores, and past any file that fails."""

import logging
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any, NamedTuple, TypeVar

from ptl_cli.errors import PtlError
from ptl_cli.native.allocator import keep_freed_memory

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_FAILURES_NAMED = 200
_CHUNK = 16  # the most items that are sent to a process at a time
_task: Callable[[int], Any]  # in a forked worker


class Progress(NamedTuple):
    done: int
    total: int
    detail: str


OnProgress = Callable[[Progress], None]


def ignore_progress(_: Progress) -> None:
    pass


def in_stage(on_progress: OnProgress, stage: str) -> OnProgress:
    """For one stage of longer work."""
    return lambda progress: on_progress(progress._replace(detail=f"{stage}: {progress.detail}"))


def note_failures(reasons: Sequence[str]) -> None:
    log = logging.getLogger(__name__)
    for reason in reasons[:MOST_FAILURES_NAMED]:
        log.warning("Left out: %s", reason)
    if len(reasons) > MOST_FAILURES_NAMED:
        log.warning("...and %s more", len(reasons) - MOST_FAILURES_NAMED)


def slices(count: int, step: int) -> list[slice]:
    """That cover `count` items, `step` at a time, or at least one."""
    step = max(step, 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def spread(count: int, most: int) -> list[int]:
    """The numbers of at most `most` of `count` items, evenly from the first to the last."""
    taken = min(count, most)
    return [number * (count - 1) // max(taken - 1, 1) for number in range(taken)]


def page_name(name: str, page: int | None) -> str:
    """`page` counts from 1, in a file of several."""
    return f"{name}, page {page}" if page else name


def map_in_order(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    on_progress: OnProgress = ignore_progress,
    holds_gil: bool = False,
    workers: int | None = None,
) -> Generator[Result | PtlError, None, None]:
    """Each item's result, or the error that it raised.

    Codecs and OpenCV release the GIL, so threads do. Work that `holds_gil`, as on tiny images, goes
    to forked processes where that is safe; its results must pickle, and it may change nothing else.
    """

    def attempt(index: int) -> Result | PtlError:
        try:
            return work(items[index])
        except PtlError as error:
            return error

    forks = holds_gil and sys.platform == "linux" and len(items) > 4 * _CHUNK
    run = _on_processes if forks else _on_threads
    with closing(run(attempt, len(items), workers or usable_cores())) as results:
        for done, result in enumerate(results, 1):
            yield result
            on_progress(Progress(done, len(items), f"{done:,} of {len(items):,}"))


def map_or_raise(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    holds_gil: bool = False,
    workers: int | None = None,
) -> Iterator[Result]:
    """The same, for work of which no part may fail."""
    if workers == 1:
        yield from map(work, items)
        return
    for result in map_in_order(work, items, holds_gil=holds_gil, workers=workers):
        if isinstance(result, PtlError):
            raise result
        yield result


def tuned_for_photos(count: int) -> AbstractContextManager[None]:
    """Around a loop over that many. If they fill the cores, OpenCV's own threads are in the way."""
    if count < 4 * usable_cores():
        return nullcontext()
    keep_freed_memory(across_threads=True)
    return _one_opencv_thread()


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _on_threads(
    task: Callable[[int], Result], count: int, workers: int
) -> Generator[Result, None, None]:
    """Only a few results are in memory at a time."""
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for done in range(count):
            ahead = range(done + len(pending), min(done + 4 * workers, count))
            pending.extend(pool.submit(task, index) for index in ahead)
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _on_processes(
    task: Callable[[int], Result], count: int, workers: int
) -> Generator[Result, None, None]:
    from multiprocessing import get_context

    # A fork would inherit OpenCV's pool without its threads.
    with _one_opencv_thread(), get_context("fork").Pool(workers, _start_worker, (task,)) as pool:
        yield from pool.imap(_run_task, range(count), min(count // (32 * workers) + 1, _CHUNK))


@contextmanager
def _one_opencv_thread() -> Iterator[None]:
    import cv2

    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


def _start_worker(task: Callable[[int], Any]) -> None:
    global _task
    _task = task
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all


def _run_task(index: int) -> Any:
    return _task(index)
