"""Many files through a model: decoded on all cores, scored in batches, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ptl_cli.errors import PtlError
from ptl_cli.images.picture import Picture
from ptl_cli.parallel import Item, map_in_order
from ptl_cli.progress import OnProgress
from ptl_cli.workflows.inference.models import Model

# Each page's digest, or 0 if none is needed, and the page as it is scored.
Reader = Callable[[Item], Iterable[tuple[int, Picture]]]


class Scored(NamedTuple):
    item: int
    page: int | None  # from 1, in a file of several
    digest: int
    pixels: np.ndarray  # as the model took it
    shares: np.ndarray  # for each class, from 0 to 1


class Failed(NamedTuple):
    item: int
    reason: str


def score_all(
    model: Model, items: Sequence[Item], read: Reader[Item], on_progress: OnProgress
) -> Iterator[Scored | Failed]:
    """In the items' order."""
    waiting: deque[Scored | Failed] = deque()

    def prepare(item: Item) -> list[tuple[int, np.ndarray]]:
        fit = model.preprocessing.prepared
        return [(digest, fit(page)) for digest, page in read(item)]

    def prepared() -> Iterator[np.ndarray]:
        for number, pages in enumerate(map_in_order(prepare, items, on_progress)):
            if isinstance(pages, PtlError):
                waiting.append(Failed(number, str(pages)))
                continue
            for page, (digest, pixels) in enumerate(pages, 1):
                named = page if len(pages) > 1 else None
                waiting.append(Scored(number, named, digest, pixels, shares=np.empty(0)))
                yield pixels

    for scores in model.scores_of_prepared(prepared()):
        while isinstance(first := waiting.popleft(), Failed):
            yield first
        yield first._replace(shares=model.shares(scores))
    yield from waiting
