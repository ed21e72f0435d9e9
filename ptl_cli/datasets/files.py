"""Distorting image files, each with the labels that are its own."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from ptl_cli.datasets.annotations import masks, yolo
from ptl_cli.datasets.annotations.layout import Layout
from ptl_cli.datasets.distortion import Distortion
from ptl_cli.datasets.record import matrix_fields
from ptl_cli.errors import PtlError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import MIN_VISIBLE, Move
from ptl_cli.geometry.warp_plan import WarpPlan
from ptl_cli.images.picture import Picture
from ptl_cli.images.read import read_pages
from ptl_cli.images.write import encode_pages

Save = Callable[[str, bytes], None]
_PIXELS_AT_A_TIME = 2**23


class Task(NamedTuple):
    name: str
    outputs: list[str]  # one for each copy
    poses: np.ndarray


@dataclass
class Made:
    """What came of one file."""

    copies: list[dict[str, Any]] = field(default_factory=list)  # their lines in the record
    dropped: int = 0  # labels of which too little was left
    left_out: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Distorter:
    root: Path
    layout: Layout
    distortion: Distortion
    min_visible: float = MIN_VISIBLE
    mask_fill: int = 0
    many: bool = False
    read: Callable[[Path], list[Picture]] = read_pages

    def run(self, tasks: Sequence[Task], save: Save) -> Iterator[Made | PtlError]:
        """Small images are planned together, since a plan takes longer than their warp."""
        waiting: list[tuple[Task, list[Picture] | PtlError]] = []
        pixels = 0
        for task in tasks:
            try:
                pages = self.read(self.root / task.name)
                waiting.append((task, pages))
                pixels += sum(page.pixels.size for page in pages)
            except PtlError as error:
                waiting.append((task, error))
            if pixels > _PIXELS_AT_A_TIME or task is tasks[-1]:
                yield from self._finished(waiting, save)
                waiting, pixels = [], 0

    def move(self, matrix: Any, size: Size) -> Move:
        target = self.distortion.kind.output_size(size)
        return Move(np.asarray(matrix), size, target, self.min_visible)

    def _finished(
        self, waiting: list[tuple[Task, list[Picture] | PtlError]], save: Save
    ) -> Iterator[Made | PtlError]:
        wanted = [
            (pose, Size.of(page.pixels))
            for task, pages in waiting
            if not isinstance(pages, PtlError)
            for pose in task.poses
            for page in pages
        ]
        if wanted:
            poses, sizes = zip(*wanted, strict=True)
            plan, start = self.distortion.plan(np.array(poses), sizes), 0
        for task, pages in waiting:
            if isinstance(pages, PtlError):
                yield pages
                continue
            numbers = range(start, start := start + len(task.poses) * len(pages))
            try:
                yield self._made(task, pages, (plan.only(slice(n, n + 1)) for n in numbers), save)
            except PtlError as error:
                yield error

    def _made(
        self, task: Task, pages: list[Picture], plans: Iterator[WarpPlan], save: Save
    ) -> Made:
        size, made = Size.of(pages[0].pixels), Made()
        lines, own_masks = self._labels(task.name, size, made)
        for output in task.outputs:
            own = [next(plans) for _ in pages]
            warped = [
                self.distortion.of_page(*both, self.many) for both in zip(pages, own, strict=True)
            ]
            move = self.move(own[0].matrices[0], size)
            files = {output: encode_pages(output, warped)}
            for name, mask in own_masks.items():
                moved = masks.moved_mask(mask, move, self.mask_fill)
                files[label_name(name, task.name, output)] = encode_pages(name, moved)
            if lines is not None:
                kept = yolo.moved_labels(lines, move)
                name = label_name(self.layout.texts[task.name], task.name, output)
                files[name], made.dropped = (
                    "".join(kept).encode(),
                    made.dropped + len(lines) - len(kept),
                )
            for name, data in files.items():
                save(name, data)
            matrices = matrix_fields([plan.matrices[0] for plan in own])
            labels = [*list(files)[1:], *self.layout.shared_labels(task.name)]
            made.copies.append({"output": output, **matrices, "size": size, "labels": labels})
        return made

    def _labels(
        self, name: str, size: Size, made: Made
    ) -> tuple[list[yolo.Line] | None, dict[str, list[Picture]]]:
        """All are read and checked before anything is written."""
        for coco in self.layout.cocos.values():
            if name in coco.entries:
                coco.check_size(name, size, self.root / name)
        lines = None
        if text := self.layout.texts.get(name):
            lines = yolo.read_labels(self.root / text, size, self.layout.keypoints)
            made.left_out += [text] if lines is None else []
        names = self.layout.masks.get(name, [])
        return lines, {mask: masks.read_mask(self.root / mask, size) for mask in names}


def copy_names(name: str, copies: int) -> list[str]:
    """The suffix stays and every copy is numbered, so no two inputs can share an output."""
    stem, suffix = posixpath.splitext(name)
    return [name] if copies == 1 else [f"{stem}-{copy + 1}{suffix}" for copy in range(copies)]


def label_name(label: str, image: str, output: str) -> str:
    """Renamed as its image was: a_mask.png follows a.jpg to a-2.jpg as a-2_mask.png."""
    old, new = (posixpath.splitext(posixpath.basename(name))[0] for name in (image, output))
    folder, own = posixpath.split(label)
    ending = normalize("NFC", own).removeprefix(normalize("NFC", old))
    return label if old == new else posixpath.join(folder, new + ending)
