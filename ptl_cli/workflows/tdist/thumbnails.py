"""Many images, found and then read at the working size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ptl_cli.batch import OnProgress, ignore_progress, in_stage, map_in_order, page_name
from ptl_cli.datasets.listing import note_left_out, skipping_outputs
from ptl_cli.datasets.sources import is_array_set, is_member, load_dataset
from ptl_cli.errors import InputError, PtlError
from ptl_cli.geometry.homography import Size
from ptl_cli.images.find import find_images
from ptl_cli.tangent.space import Space, limited, resized
from ptl_cli.workflows.inputs import Source, members_of
from ptl_cli.workflows.tdist.inputs import set_and_split


@dataclass(frozen=True)
class Thumbnail:
    name: str
    size: Size  # as it came
    pixels: np.ndarray


def find_sources(name: str) -> list[Source]:
    if is_array_set(name):
        return members_of(load_dataset(name))
    if chosen := set_and_split(name):
        dataset, split = load_dataset(chosen[0]), chosen[1]
        if split not in dataset.splits:
            raise InputError(f"{name}: no such split; it has {' and '.join(dataset.splits)}")
        return members_of(replace(dataset, splits={split: dataset.splits[split]}))
    if not Path(name).is_dir():
        if not (Path(name).exists() or is_member(name)):
            raise InputError(f"{name}: no such image, folder or data set")
        return [Source(name, Path(name))]
    listing = find_images(Path(name), skipping_outputs())
    note_left_out(listing.others)
    return [Source(str(name / file), file) for file in listing.images]


def read_thumbnails(
    sources: Sequence[Source], side: int, on_progress: OnProgress
) -> tuple[list[Thumbnail], dict[str, str]]:
    """One for each page, within `side` pixels; and why each file that has none failed."""

    def read(source: Source) -> list[Thumbnail]:
        pages, found = source.pages(), []
        for number, page in enumerate(pages, 1):
            name = page_name(source.name, number if len(pages) > 1 else None)
            size = Size.of(page.pixels)
            found.append(Thumbnail(name, size, resized(page.shown(), limited(size, side))))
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
