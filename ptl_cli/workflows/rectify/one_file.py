"""Rectifying into a single file: an image, a PDF with a page for each result, or an `.npz`."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ptl_cli.datasets.dataset import Split
from ptl_cli.datasets.npz import write_npz
from ptl_cli.errors import InputError, PtlError
from ptl_cli.inputs.collection import Item, Member
from ptl_cli.parallel import tuned_for_photos
from ptl_cli.progress import OnProgress, ignore_progress
from ptl_cli.results.output_file import OutputFile
from ptl_cli.workflows.rectify.pages import Page, pages_of
from ptl_cli.workflows.rectify.record import PageRecord, with_output
from ptl_cli.workflows.rectify.rectifier import Output, Rectifier
from ptl_cli.workflows.rectify.stack import file_of, rectify_pages
from ptl_cli.workflows.rectify.writers import Encoder, writer_for


class _Kept(NamedTuple):
    """An image of a set that did not fail."""

    member: Member
    record: PageRecord
    pixels: np.ndarray


def rectify_into_file(
    items: Sequence[Item],
    rectifier: Rectifier,
    output: OutputFile,
    is_alone: bool,
    on_progress: OnProgress,
) -> list[list[PageRecord]]:
    """Return the records of each item's pages. If an item `is_alone`, its errors are raised."""
    rectifier.learn_shared_fit(items)
    if output.path.suffix.lower() == ".npz":
        return _into_set(items, rectifier, output, on_progress)
    records: dict[Item, list[PageRecord]] = {item: [] for item in items}
    pages, writer = list[Page](), writer_for(output.path, rectifier.recipe)
    for item in items:
        try:
            pages += pages_of(item)
        except PtlError as error:
            if is_alone:
                raise
            records[item].append(rectifier.failure(item, error))
    # A PDF's pages travel between processes cheaply, and each process renders by itself.
    forks = writer.is_pdf and rectifier.may_fork
    on_progress = on_progress if len(pages) > 1 else ignore_progress
    results = rectify_pages(pages, rectifier, writer, is_alone, on_progress, forks)

    def noted() -> Iterator[Output]:
        for item, result in results:
            records[item] += [result.record] if result.record else []
            yield result

    with output.writing() as aside, tuned_for_photos(len(pages)), closing(results):
        if blocks := file_of(noted(), writer):
            with aside.open("wb") as file:
                file.writelines(blocks)
    return [with_output(own, output.path) for own in records.values()]


def _into_set(
    items: Sequence[Item], rectifier: Rectifier, output: OutputFile, on_progress: OnProgress
) -> list[list[PageRecord]]:
    """Leave out the images that failed. Each other's record gets its split and number as output."""
    encoder, forks = Encoder(output.path, rectifier.recipe), rectifier.holds_gil(items)
    results = rectify_pages(list(map(Page, items)), rectifier, encoder, False, on_progress, forks)
    records: dict[Item, list[PageRecord]] = {item: [] for item in items}
    kept: dict[str, list[_Kept]] = {}
    with output.writing() as aside, tuned_for_photos(len(items)), closing(results):
        for item, (record, pixels) in results:
            assert item.member is not None
            assert record is not None
            records[item].append(record)
            dataset = item.member.dataset
            if pixels is not None:
                kept.setdefault(item.member.split, []).append(_Kept(item.member, record, pixels))
        if kept:
            splits = {name: _split(dataset.splits[name], own) for name, own in kept.items()}
            write_npz(aside, replace(dataset, splits=splits))
    for name, own in kept.items():
        for number, one in enumerate(own):
            one.record["output"] = f"{output.path}:{name}:{number}"
    return list(records.values())


def _split(original: Split, kept: list[_Kept]) -> Split:
    images = [one.pixels for one in kept]
    if len({image.shape for image in images}) > 1:
        raise InputError("an .npz needs results of one size; give --scale a number")
    numbers, pixels = np.array([one.member.number for one in kept]), np.stack(images)
    return Split(
        pixels if original.images.ndim == 4 else pixels[..., 0],
        original.labels[numbers],
        numbers if original.sources is None else original.sources[numbers],
        np.array([one.record["matrix"] for one in kept]),
    )
