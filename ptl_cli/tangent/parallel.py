"""Sharing the cores among many small matrix products."""

from collections.abc import Callable, Iterator, Sequence

from ptl_cli.batch import Item, Result, map_or_raise
from ptl_cli.threads import one_blas_thread


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Each core takes whole items: BLAS's own threads would share only the products."""
    if len(items) == 1:
        yield work(items[0])
        return
    with one_blas_thread():
        yield from map_or_raise(work, items)
