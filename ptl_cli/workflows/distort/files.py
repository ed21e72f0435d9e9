"""Distorting one image file, with its labels."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ptl_cli.annotations.interface import Copy, SourceImage, read_bytes
from ptl_cli.annotations.layout import Layout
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
    outputs: list[str]
    poses: np.ndarray  # one for each output. If there is one fewer, the first is the original


@dataclass
class FileResult:
    """What came of one file."""

    copies: list[dict[str, Any]] = field(default_factory=list)  # their lines in the record
    dropped: int = 0  # labels of which too little was left
    coco_parts: dict[str, list[str]] = field(default_factory=dict)  # by the COCO file's name


@dataclass(frozen=True)
class Distorter:
    layout: Layout
    distortion: Distortion
    min_visible: float = MIN_VISIBLE
    label_frame: str | None = None
    compiled: bool = False
    read: Callable[[Path], list[Picture]] = read_pages

    @property
    def root(self) -> Path:
        return self.layout.root

    def source(self, name: str, pages: list[Picture]) -> SourceImage:
        return SourceImage(name, self.root / name, Size.of(pages[0].pixels), self.label_frame)

    def distort(self, task: Copies, save: Save) -> FileResult:
        pages, made = self.read(self.root / task.name), FileResult()
        image, files = self.source(task.name, pages), self.layout.labels.get(task.name, [])
        # All the labels are read and checked before anything is written.
        labels = [file.read(image) for file in files] if len(task.poses) else []
        if originals := len(task.outputs) - len(task.poses):
            self._copy_original(image, task.outputs[0], pages, made, save)
        warp = partial(self.distortion.of_page, compiled=self.compiled)
        target = self.distortion.kind.output_size(image.size)
        for number, pose in enumerate(task.poses, originals):
            output, matrices = task.outputs[number], self._matrices(image, pose, pages)
            data = encode_pages(output, list(map(warp, pages, matrices)))
            copy = Copy(
                output, number, Move(matrices[0], image.size, target, self.min_visible), data
            )
            contents = {}
            for file, own in zip(files, labels, strict=True):
                name = self.layout.output_name(file, task.name, output)
                contents[name], dropped = own.moved(copy, name)
                made.dropped += dropped
            self._save(image, output, data, matrices, contents, made, save)
        return made

    def _copy_original(
        self, image: SourceImage, output: str, pages: list[Picture], made: FileResult, save: Save
    ) -> None:
        """Copy an image and its label files byte for byte."""
        cocos = self.layout.cocos
        contents = {
            file.name: cocos[file.name].unchanged_part(image.name)
            if file.name in cocos
            else read_bytes(file.path)
            for file in self.layout.labels.get(image.name, [])
        }
        is_file = self.read is read_pages  # and not an image of a set, such as mnist:train:12
        data = read_bytes(image.path) if is_file else encode_pages(output, pages)
        self._save(image, output, data, [np.eye(3)] * len(pages), contents, made, save)

    def _save(
        self,
        image: SourceImage,
        output: str,
        data: bytes,
        matrices: list[np.ndarray],
        labels: dict[str, bytes],
        made: FileResult,
        save: Save,
    ) -> None:
        save(output, data)
        for name, content in labels.items():
            if name in self.layout.cocos:
                made.coco_parts.setdefault(name, []).append(content.decode())
            else:
                save(name, content)
        fields = matrix_fields([matrix.tolist() for matrix in matrices])
        made.copies.append({"output": output, **fields, "size": image.size, "labels": list(labels)})

    def _matrices(
        self, image: SourceImage, pose: np.ndarray, pages: list[Picture]
    ) -> list[np.ndarray]:
        try:
            return [self.distortion.matrices(pose, Size.of(page.pixels)) for page in pages]
        except InputError as error:  # a given matrix may suit some sizes only
            raise InputError(f"{image.path}: {error}") from None
