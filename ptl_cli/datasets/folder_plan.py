"""Which files of a folder become which outputs, in which poses."""

import hashlib
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ptl_cli.datasets.annotations.layout import Layout, find_layout, without_labels
from ptl_cli.datasets.annotations.naming import copy_names, label_name
from ptl_cli.datasets.annotations.nearby import note_labels_outside
from ptl_cli.datasets.dataset import SPLITS, split_named
from ptl_cli.datasets.files import Distorter, Task
from ptl_cli.datasets.listing import note_left_out, skipping_outputs
from ptl_cli.datasets.record import RECORD
from ptl_cli.errors import InputError
from ptl_cli.images.find import walk

_CHUNK_FILES, _CHUNK_BYTES = 32, 2**20
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FolderPlan:
    distorter: Distorter
    val_is_test: bool = False

    @property
    def images(self) -> list[str]:
        return self.distorter.layout.images

    @cached_property
    def poses(self) -> np.ndarray:
        """(images, copies, ...)"""
        distortion = self.distorter.distortion
        tops = (self._renamed(name).partition("/")[0] for name in self.images)
        splits = np.fromiter((SPLITS.index(split_named(top) or "train") for top in tops), np.int8)
        shape = distortion.copies, *np.shape(distortion.kind.rest())
        poses = np.empty((len(splits), *shape))
        for number, split in enumerate(SPLITS):
            count = int(np.sum(splits == number)) * distortion.copies
            poses[splits == number] = distortion.poses(count, split).reshape(-1, *shape)
        return poses

    @cached_property
    def file_sizes(self) -> np.ndarray:
        return np.fromiter((self._state(name)[0] for name in self.images), np.int64)

    def key(self) -> str:
        """Differs whenever the outputs' names or poses, or the settings, do."""
        own, layout = self.distorter, self.distorter.layout
        settings = own.root.resolve(), own.distortion, own.min_visible, own.mask_fill, own.many
        hashed = hashlib.sha1(ascii((settings, layout.keypoints)).encode(), usedforsecurity=False)
        for name in self.images:
            hashed.update(ascii([name, *layout.own_labels(name), *layout.cocos_of(name)]).encode())
        return hashed.hexdigest()[:12]

    def task(self, number: int) -> Task:
        return Task(self.images[number], self._outputs(self.images[number]), self.poses[number])

    def stamp(self, number: int) -> list[int]:
        """Changes when the image or its labels do."""
        image, layout = self.images[number], self.distorter.layout
        names = image, *layout.own_labels(image), *layout.cocos_of(image)
        return [value for name in names for value in self._state(name)]

    def chunks(self, numbers: np.ndarray) -> list[np.ndarray]:
        """Of about equal work."""
        work = np.maximum(self.file_sizes[numbers], _CHUNK_BYTES // _CHUNK_FILES)
        before = (np.cumsum(work) - work) * self.distorter.distortion.copies // _CHUNK_BYTES
        return np.split(numbers, np.flatnonzero(np.diff(before)) + 1) if len(numbers) else []

    def output_names(self) -> Iterator[str]:
        layout = self.distorter.layout
        yield from (RECORD, *layout.cocos, *layout.carried)
        for name in self.images:
            for output in self._outputs(name):
                yield output
                yield from (label_name(label, name, output) for label in layout.own_labels(name))

    def _outputs(self, name: str) -> list[str]:
        return copy_names(self._renamed(name), self.distorter.distortion.copies)

    def _renamed(self, name: str) -> str:
        return "test" + name[3:] if self.val_is_test and name.startswith("val/") else name

    def _state(self, name: str) -> tuple[int, int]:
        try:
            status = os.stat(f"{self.distorter.root}/{name}")  # noqa: PTH116, at a third of the time
        except OSError:
            return 0, 0  # reading it will say why
        return status.st_size, status.st_ctime_ns


def folder_layout(source: Path, target: Path | None, copies: int, labels: bool) -> Layout:
    if target and _holds_inputs(target, source):
        raise InputError(f"{target} holds some of the input; write to a folder of its own")
    names = walk(source, skipping_outputs(target))
    layout = find_layout(source, names, copies) if labels else without_labels(names)
    if not layout.images:
        raise InputError(f"{source}: no images in this folder")
    note_left_out(layout.left_out, "is neither a photo nor a label that ptl can move")
    if layout.has_labels:
        _note_labels(layout)
    elif labels:
        note_labels_outside(source)
    return layout


def _holds_inputs(target: Path, source: Path) -> bool:
    is_inside = target.is_dir() and target.resolve().is_relative_to(source.resolve())
    return is_inside and not (target / RECORD).exists() and any(walk(target, lambda _: False))


def _note_labels(layout: Layout) -> None:
    masks = sum(map(len, layout.masks.values()))
    counts = {"YOLO files": len(layout.texts), "COCO files": len(layout.cocos), "masks": masks}
    found = "; ".join(f"{kind}: {count:,}" for kind, count in counts.items() if count)
    _log.info("Labels move with the images (%s)", found)
    for coco in layout.cocos.values():
        if omissions := coco.omissions():
            _log.info("Leaving out of %s: %s", coco.path, "; ".join(omissions))
