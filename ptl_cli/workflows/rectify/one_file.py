"""Rectifying into a single file: an image, a PDF with a page for each result, or an `.npz`."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from ptl_cli.datasets.dataset import Split
from ptl_cli.datasets.npz import write_npz
from ptl_cli.errors import InputError, PtlError
from ptl_cli.images.write import append_to_pdf, encode_pages
from ptl_cli.inputs.collection import Item, Member
from ptl_cli.parallel import map_in_order, tuned_for_photos
from ptl_cli.progress import OnProgress
from ptl_cli.results.output_file import OutputFile
from ptl_cli.workflows.rectify.record import PageRecord, with_output
from ptl_cli.workflows.rectify.rectifier import RectifiedItem, Rectifier


def rectify_into_file(
    items: Sequence[Item],
    rectifier: Rectifier,
    output: OutputFile,
    is_alone: bool,
    on_progress: OnProgress,
) -> list[list[PageRecord]]:
    """Return the records of each item's pages. If an item `is_alone`, its errors are raised."""
    rectifier.learn_shared_fit(items)
    results = (rectifier(one) for one in items) if is_alone else _all(items, rectifier, on_progress)
    suffix, records = output.path.suffix.lower(), []
    with output.writing() as aside, closing(results):
        if suffix == ".npz":
            records = _write_set(aside, items, list(results))
        for result in results:
            records.append(result.records)
            if suffix == ".pdf":
                for picture in result.pictures:
                    append_to_pdf(aside, picture)
            elif result.pictures:
                aside.write_bytes(encode_pages(output.path, result.pictures))
    if suffix == ".npz":
        return [with_output(pages, f"{output.path}:{pages[0]['output']}") for pages in records]
    return [with_output(pages, output.path) for pages in records]


def _all(
    items: Sequence[Item], rectifier: Rectifier, on_progress: OnProgress
) -> Generator[RectifiedItem, None, None]:
    outcomes = map_in_order(rectifier, items, on_progress, rectifier.holds_gil(items))
    with tuned_for_photos(len(items)), closing(outcomes):
        for outcome, item in zip(outcomes, items, strict=True):
            yield rectifier.failure(item, outcome) if isinstance(outcome, PtlError) else outcome


def _write_set(
    path: Path, items: Sequence[Item], results: list[RectifiedItem]
) -> list[list[PageRecord]]:
    """Leave out the images that failed. Each other's record gets its split and number as output."""
    kept: dict[str, list[tuple[Member, RectifiedItem]]] = {}
    for item, result in zip(items, results, strict=True):
        assert item.member is not None
        dataset = item.member.dataset
        if result.pictures:
            own = kept.setdefault(item.member.split, [])
            result.records[0]["output"] = f"{item.member.split}:{len(own)}"
            own.append((item.member, result))
    if kept:
        splits = {name: _split(dataset.splits[name], own) for name, own in kept.items()}
        write_npz(path, replace(dataset, splits=splits))
    return [result.records for result in results]


def _split(original: Split, kept: list[tuple[Member, RectifiedItem]]) -> Split:
    images = [result.pictures[0].pixels for _, result in kept]
    if len({image.shape for image in images}) > 1:
        raise InputError("an .npz needs results of one size; give --scale a number")
    numbers, pixels = np.array([member.number for member, _ in kept]), np.stack(images)
    return Split(
        pixels if original.images.ndim == 4 else pixels[..., 0],
        original.labels[numbers],
        numbers if original.sources is None else original.sources[numbers],
        np.array([result.records[0]["matrix"] for _, result in kept]),
    )
