"""Distorting image files, each with the labels that are its own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ptl_cli.annotations import masks, yolo
from ptl_cli.annotations.layout import Layout
from ptl_cli.annotations.naming import label_name
from ptl_cli.distortion.settings import Distortion
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import MIN_VISIBLE, Move
from ptl_cli.images.picture import Picture
from ptl_cli.images.read import read_pages
from ptl_cli.images.write import encode_pages
from ptl_cli.results.records import matrix_fields

Save = Callable[[str, bytes], None]


class Copies(NamedTuple):
    """The copies that are to be made of one image."""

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
    compiled: bool = False
    read: Callable[[Path], list[Picture]] = read_pages

    def move(self, matrix: Any, size: Size) -> Move:
        target = self.distortion.kind.output_size(size)
        return Move(np.asarray(matrix), size, target, self.min_visible)

    def distort(self, task: Copies, save: Save) -> Made:
        pages, made = self.read(self.root / task.name), Made()
        size = Size.of(pages[0].pixels)
        warp = partial(self.distortion.of_page, compiled=self.compiled)
        lines, own_masks = self._labels(task.name, size, made)
        for output, pose in zip(task.outputs, task.poses, strict=True):
            own = self._matrices(task.name, pose, pages)
            move, labels = self.move(own[0], size), {}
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
            matrices = matrix_fields([matrix.tolist() for matrix in own])
            names += self.layout.cocos_of(task.name)
            made.copies.append({"output": output, **matrices, "size": size, "labels": names})
        return made

    def _matrices(self, name: str, pose: np.ndarray, pages: list[Picture]) -> list[np.ndarray]:
        try:
            return [self.distortion.matrices(pose, Size.of(page.pixels)) for page in pages]
        except InputError as error:  # a given matrix may suit some sizes only
            raise InputError(f"{self.root / name}: {error}") from None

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
