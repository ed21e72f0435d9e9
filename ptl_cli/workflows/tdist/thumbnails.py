"""Many images, read at the working size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ptl_cli.errors import InputError, PtlError
from ptl_cli.geometry.homography import Size
from ptl_cli.inputs.collection import Item
from ptl_cli.parallel import map_in_order
from ptl_cli.progress import OnProgress, ignore_progress, in_stage
from ptl_cli.tangent.space import Space, limited, resized
from ptl_cli.text import page_name
from ptl_cli.workflows.tdist.reading import as_shown


@dataclass(frozen=True)
class Thumbnail:
    name: str
    size: Size  # as it came
    pixels: np.ndarray


def read_thumbnails(
    sources: Sequence[Item], side: int, on_progress: OnProgress
) -> tuple[list[Thumbnail], dict[str, str]]:
    """One for each page, within `side` pixels; and why each file that has none failed."""

    def read(source: Item) -> list[Thumbnail]:
        pages, found = source.pages(), []
        for number, page in enumerate(pages, 1):
            name = page_name(source.name, number if len(pages) > 1 else None)
            size = Size.of(page.pixels)
            found.append(Thumbnail(name, size, resized(as_shown(page), limited(size, side))))
        return found

    thumbnails, failures = [], {}
    tiny = sources[0].member is not None
    reading = in_stage(on_progress, "reading") if len(sources) > 1 else ignore_progress
    results = map_in_order(read, sources, reading, holds_gil=tiny)
    for result, source in zip(results, sources, strict=True):
        if isinstance(result, PtlError):
            failures[source.name] = str(result)
        else:
            thumbnails += result
    if not thumbnails:
        reason = next(iter(failures.values()))
        if len(sources) == 1:
            raise InputError(reason)
        raise PtlError(f"none of the {len(sources)} images could be used; {reason}")
    return thumbnails, failures


def stacked(thumbnails: Sequence[Thumbnail], space: Space, channels: int) -> np.ndarray:
    stack = np.empty((len(thumbnails), *reversed(space.frame), channels), np.float32)
    for place, thumbnail in zip(stack, thumbnails, strict=True):
        place[:] = resized(thumbnail.pixels, space.frame)  # grey fills all the channels
    return stack
