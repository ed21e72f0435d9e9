"""Distorting image files, each with the labels that are its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ptl_cli.datasets.annotations import masks, yolo
from ptl_cli.datasets.annotations.layout import Layout
from ptl_cli.datasets.annotations.naming import label_name
from ptl_cli.datasets.distorting.distortion import Distortion
from ptl_cli.datasets.distorting.record import matrix_fields
from ptl_cli.errors import PtlError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import MIN_VISIBLE, Move
from ptl_cli.geometry.warp_plan import WarpPlan
from ptl_cli.images.picture import Picture
from ptl_cli.images.read import read_pages
from ptl_cli.images.write import encode_pages

Save = Callable[[str, bytes], None]
_VALUES_AT_A_TIME = 2**23


class Task(NamedTuple):
    name: str
    outputs: list[str]  # one for each copy
    poses: np.ndarray


class _Read(NamedTuple):
    task: Task
    pages: list[Picture]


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
    compiled: bool = False
    read: Callable[[Path], list[Picture]] = read_pages

    def run(self, tasks: Sequence[Task], save: Save) -> Iterator[Made | PtlError]:
        for group in self._read_in_groups(tasks):
            plans = iter(self._plans([one for one in group if isinstance(one, _Read)]))
            for one in group:
                try:
                    yield self._made(one, next(plans), save) if isinstance(one, _Read) else one
                except PtlError as error:
                    yield error

    def move(self, matrix: Any, size: Size) -> Move:
        target = self.distortion.kind.output_size(size)
        return Move(np.asarray(matrix), size, target, self.min_visible)

    def _read_in_groups(self, tasks: Sequence[Task]) -> Iterator[list[_Read | PtlError]]:
        """Small images are planned together, since a plan takes longer than their warp."""
        group, values = list[_Read | PtlError](), 0
        for task in tasks:
            try:
                pages = self.read(self.root / task.name)
                group.append(_Read(task, pages))
                values += sum(page.pixels.size for page in pages)
            except PtlError as error:
                group.append(error)
            if values > _VALUES_AT_A_TIME or task is tasks[-1]:
                yield group
                group, values = [], 0

    def _plans(self, files: list[_Read]) -> list[list[list[WarpPlan]]]:
        """For each file, each copy and each page."""
        if not files:
            return []
        poses = [pose for task, pages in files for pose in task.poses for _ in pages]
        sizes = [Size.of(one.pixels) for task, pages in files for _ in task.poses for one in pages]
        whole = self.distortion.plan(np.array(poses), sizes)
        each = (whole.only(slice(number, number + 1)) for number in range(len(poses)))
        return [[[next(each) for _ in pages] for _ in task.poses] for task, pages in files]

    def _made(self, file: _Read, plans: list[list[WarpPlan]], save: Save) -> Made:
        task, pages = file
        size, made = Size.of(pages[0].pixels), Made()
        warp = partial(self.distortion.of_page, compiled=self.compiled)
        lines, own_masks = self._labels(task.name, size, made)
        for output, own in zip(task.outputs, plans, strict=True):
            move, labels = self.move(own[0].matrices[0], size), {}
            for name, mask in own_masks.items():
                labels[name] = encode_pages(name, masks.moved_mask(mask, move, self.mask_fill))
            if lines is not None:
                kept = yolo.moved_labels(lines, move)
                labels[self.layout.texts[task.name]] = "".join(kept).encode()
                made.dropped += len(lines) - len(kept)
            save(output, encode_pages(output, list(map(warp, pages, own))))
            names = [label_name(name, task.name, output) for name in labels]
            for name, data in zip(names, labels.values(), strict=True):
                save(name, data)
            matrices = matrix_fields([plan.matrices[0].tolist() for plan in own])
            names += self.layout.cocos_of(task.name)
            made.copies.append({"output": output, **matrices, "size": size, "labels": names})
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
