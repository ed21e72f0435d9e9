"""The one way to work on all cores: in order, past items that fail, and never waiting for ever."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

from ptl_cli.errors import PtlError
from ptl_cli.native.allocator import keep_freed_memory
from ptl_cli.progress import OnProgress, counted, ignore_progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_ITEMS_A_MESSAGE = 16  # to a worker process
_FEWEST_ITEMS_TO_FORK = 64
_WAITING_PER_WORKER = 4  # bounds the results that are in memory at a time

_worker_limit: int | None = None
_forked_work: Callable[[slice], list[Any]]  # set in each worker process
_blas_lock, _blas_limit, _blas_users = threading.Lock(), ExitStack(), 0


def limit_workers(count: int | None) -> None:
    """Apply `--jobs` to all later work. None means a worker for every core."""
    global _worker_limit
    _worker_limit = count


def worker_count() -> int:
    if _worker_limit:
        return _worker_limit
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def map_in_order(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    on_progress: OnProgress = ignore_progress,
    holds_gil: bool = False,
    workers: int | None = None,
) -> Generator[Result | PtlError, None, None]:
    """Yield each item's result, or the `PtlError` that it raised, in the order of the items.

    Workers are threads, since codecs and OpenCV release the GIL. Work that `holds_gil`, as it does
    on tiny images, goes to forked processes on Linux. Its results must then pickle, and whatever
    else it changes in memory is lost.
    """
    count, workers = len(items), workers or worker_count()

    def attempt(item: Item) -> Result | PtlError:
        try:
            return work(item)
        except PtlError as error:
            return error

    def attempt_some(some: slice) -> list[Result | PtlError]:
        return [attempt(items[number]) for number in range(count)[some]]

    with ExitStack() as stack:
        batches: Iterator[list[Result | PtlError]]
        if workers == 1 or count == 1:
            batches = map(attempt_some, slices(count, 1))
        elif holds_gil and sys.platform == "linux" and count > _FEWEST_ITEMS_TO_FORK:
            stack.enter_context(_one_opencv_thread())  # a fork would get its pool without threads
            step = min(count // (32 * workers) + 1, _MOST_ITEMS_A_MESSAGE)
            pool = _process_pool(workers, attempt_some)
            batches = _results(stack, pool, _work_in_fork, slices(count, step), workers)
        else:
            threads = ThreadPoolExecutor(workers)
            batches = _results(stack, threads, attempt_some, slices(count, 1), workers)
        for done, result in enumerate((one for batch in batches for one in batch), 1):
            yield result
            on_progress(counted(done, count))


def map_or_raise(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    holds_gil: bool = False,
    workers: int | None = None,
) -> Generator[Result, None, None]:
    """Like `map_in_order`, for work in which one failure ends the whole."""
    with closing(map_in_order(work, items, holds_gil=holds_gil, workers=workers)) as results:
        for result in results:
            if isinstance(result, PtlError):
                raise result
            yield result


def map_matrix_work(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Give each core whole items, since BLAS's own threads would share only their products."""
    if len(items) == 1:
        yield work(items[0])
        return
    with one_blas_thread():
        yield from map_or_raise(work, items)


def slices(count: int, step: int) -> list[slice]:
    """Cut `count` items into runs of `step`, or of one if `step` is less."""
    step = max(step, 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def spread(count: int, most: int) -> list[int]:
    """Choose at most `most` of `count` items' numbers, evenly from the first to the last."""
    taken = min(count, most)
    return [number * (count - 1) // max(taken - 1, 1) for number in range(taken)]


def tuned_for_photos(count: int) -> AbstractContextManager[None]:
    """Wrap a command's loop over photos. When they fill the cores, OpenCV needs no threads."""
    if count < _WAITING_PER_WORKER * worker_count():
        return nullcontext()
    keep_freed_memory(across_threads=True)
    return _one_opencv_thread()


@contextmanager
def _one_opencv_thread() -> Iterator[None]:
    import cv2

    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Stop BLAS's threads from spinning, after each small product, on cores that others need.

    The setting belongs to the whole process, so the last thread to leave restores it.
    """
    global _blas_users
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(_loaded_libraries().limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()


@cache
def _loaded_libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _results(
    stack: ExitStack,
    pool: Executor,
    work: Callable[[slice], Result],
    batches: list[slice],
    workers: int,
) -> Iterator[Result]:
    """Yield the pool's results in order. Closing the `stack` waits for the work that has begun."""
    stack.callback(pool.shutdown, cancel_futures=True)
    waiting: deque[Future[Result]] = deque()
    try:
        for done in range(len(batches)):
            ahead = batches[done + len(waiting) : done + _WAITING_PER_WORKER * workers]
            waiting.extend(pool.submit(work, batch) for batch in ahead)
            yield waiting.popleft().result()
    except BrokenExecutor:
        raise PtlError(
            "a worker process was killed, perhaps for lack of memory; try again with fewer --jobs"
        ) from None


def _process_pool(workers: int, work: Callable[[slice], list[Any]]) -> Executor:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    return ProcessPoolExecutor(workers, get_context("fork"), _start_fork, (work,))


def _start_fork(work: Callable[[slice], list[Any]]) -> None:
    global _forked_work
    _forked_work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """End this worker when its parent is killed. It would otherwise hold the job's lock."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _work_in_fork(some: slice) -> list[Any]:
    return _forked_work(some)
