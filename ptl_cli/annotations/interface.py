"""What every label format implements.

A format reads one image's labels from a file into `Labels`. For each copy of the image, `Labels`
moves the objects, and the format writes them back among the fields that have no place in the image.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from ptl_cli.annotations.marks import Mark
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import Move
from ptl_cli.images.picture import Picture

LABEL_FRAMES = ("upright", "stored")
_OVERHANG = 2  # pixels by which labelling tools let a shape leave its image


class UnknownFrameError(InputError):
    """Labels could have been drawn on an image before its EXIF turn, or after it."""


class Copy(NamedTuple):
    """One output of an image."""

    name: str  # in the output folder
    number: int  # among the outputs of its image, from 0
    move: Move  # from the upright image
    data: bytes  # the encoded image


class Moved(NamedTuple):
    data: bytes
    dropped: int = 0  # objects of which too little was left


@dataclass(frozen=True)
class SourceImage:
    """The image that some labels belong to."""

    name: str  # in the input folder
    path: Path
    size: Size  # when upright
    label_frame: str | None = None  # one of LABEL_FRAMES, if the user has said which

    def label_size(self) -> Size:
        """The size of the frame that labels refer to, for formats that do not state one."""
        return self._turn().source if self.label_frame == "stored" else self.size

    def upright_from_labels(self, file: Path, stated: Size, marks: Sequence[Mark]) -> Move:
        """The move from the frame that `marks` were drawn in to the upright image.

        `stated` is the image's size according to `file`, or zeros. Some tools state the size from
        before the EXIF turn, and of those, some also draw on the unturned image. The labels settle
        it if they fit only one of the two frames. Otherwise the user has to.
        """
        still = Move(np.eye(3), self.size, self.size)
        is_as_stated = stated == self.size or not all(stated)
        if is_as_stated and self.label_frame != "stored":
            return still
        turn = self._turn()
        sizes = f"{file} is for an image of {stated.width} x {stated.height} px"
        sizes += f", but {self.path} is {self.size.width} x {self.size.height}"
        if not is_as_stated and stated != turn.source:
            raise InputError(f"{sizes}; was the image resized or turned after it was labelled?")
        if self.label_frame:
            return turn if self.label_frame == "stored" else still
        points = [part for mark in marks for part in mark.points() if len(part)]
        if not points:
            return still
        reach = np.concatenate(points).max(axis=0) - _OVERHANG
        fitting = [move for move in (still, turn) if (reach <= move.source).all()]
        if len(fitting) != 1:
            advice = "say which the labels were drawn on, with --label-frame upright or stored"
            raise UnknownFrameError(f"{sizes} after its EXIF orientation; {advice}")
        return fitting[0]

    def _turn(self) -> Move:
        """The move from the stored pixels to the upright image, by the file's EXIF orientation."""
        try:
            with Image.open(self.path) as file:
                orientation = file.getexif().get(ExifTags.Base.Orientation, 1)
        except (OSError, Image.DecompressionBombError):  # a file that only other decoders open
            orientation = 1
        matrix, stored = np.eye(3), self.size
        if orientation in (5, 6, 7, 8):
            matrix, stored = matrix[[1, 0, 2]], Size(*self.size[::-1])
        for axis, mirrored in enumerate([(2, 3, 6, 7), (3, 4, 7, 8)]):
            if orientation in mirrored:
                matrix[axis] = (self.size[axis] - 1) * matrix[2] - matrix[axis]
        return Move(matrix, stored, self.size)


class Labels(ABC):
    """The labels that one file holds for one image. The constructor reads and checks them."""

    def __init__(self, path: Path, image: SourceImage, marks: list[Mark], stated: Size) -> None:
        self.image, self.marks = image, marks
        self.upright_from_labels = image.upright_from_labels(path, stated, marks)

    def moved(self, copy: Copy, name: str) -> Moved:
        """The contents of the label file `name`, for one copy of the image."""
        move = copy.move.after(self.upright_from_labels)
        marks = [mark.moved(move) for mark in self.marks]
        return Moved(self.encode(marks, move, copy, name), sum(mark is None for mark in marks))

    @abstractmethod
    def encode(self, marks: list[Mark | None], move: Move, copy: Copy, name: str) -> bytes:
        """Write the file with `marks` in place of `self.marks`. None stands for a dropped object.

        If `move` is the identity, every object must be written exactly as it was read.
        """

    def shown(self) -> list[Mark | Picture]:
        """The objects or masks on the upright image, for a preview."""
        return [moved for mark in self.marks if (moved := mark.moved(self.upright_from_labels))]


class Format(NamedTuple):
    title: str  # as notes name its files, such as "YOLO files"
    read: Callable[[Path, SourceImage], Labels]
    variant: object = None  # what decides the results besides the file and the flags


class LabelFile(NamedTuple):
    name: str  # relative to `folder`, and also its name in the output
    folder: Path
    format: Format

    @property
    def path(self) -> Path:
        return self.folder / self.name

    def read(self, image: SourceImage) -> Labels:
        return self.format.read(self.path, image)


def read_bytes(path: Path, most: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not text in UTF-8") from None


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn the errors that a malformed file causes into one line that starts with `what`."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, OSError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{what} ({cause})") from None
