"""Which files of a folder become which outputs, in which poses."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ptl_cli.datasets.annotations.layout import Layout, find_layout
from ptl_cli.datasets.annotations.nearby import note_labels_outside
from ptl_cli.datasets.dataset import SPLITS, split_named
from ptl_cli.datasets.files import Distorter, Task, copy_names, label_name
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
            hashed.update(
                ascii([name, *layout.own_labels(name), *layout.shared_labels(name)]).encode()
            )
        return hashed.hexdigest()[:12]

    def task(self, number: int) -> Task:
        return Task(self.images[number], self._outputs(self.images[number]), self.poses[number])

    def stamp(self, number: int) -> list[int]:
        """Changes when the image or its labels do."""
        names = self.images[number], *self.distorter.layout.own_labels(self.images[number])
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


def folder_layout(source: Path, target: Path | None) -> Layout:
    def is_output(folder: Path) -> bool:
        if target and folder.resolve() == target.resolve():
            return True
        if is_earlier := (folder / RECORD).is_file():
            _log.info("Leaving out %s, which ptl distort wrote", folder)
        return is_earlier

    layout = find_layout(source, walk(source, skips=is_output))
    if not layout.images:
        raise InputError(f"{source}: no images in this folder")
    if doubts := layout.named_like_masks:
        files = f"{len(doubts):,} files such as {doubts[0]}"
        _log.info("Distorting as photos %s, which are named like masks but match no image", files)
    note_left_out(layout.left_out, "is neither an image nor a label that ptl can move")
    if not (layout.texts or layout.masks or layout.cocos):
        note_labels_outside(source)
    return layout


def note_left_out(files: Iterable[Path | str], cause: str = "is not an image") -> None:
    """With an example of each kind, so that a README cannot hide the labels."""
    kinds: dict[str, list[str]] = {}
    for name in map(str, files):
        if name != RECORD:
            kinds.setdefault(Path(name).suffix.lower(), []).append(name)
    examples = [one + f" and {len(more):,} like it" * bool(more) for one, *more in kinds.values()]
    if examples:
        _log.info("Leaving out what %s: %s", cause, ", ".join(examples[:12]))
