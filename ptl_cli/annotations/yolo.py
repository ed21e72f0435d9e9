"""YOLO's text files: a line for each object, in fractions of the image's sides.

A line is a class and then a box, a polygon, the four corners of an oriented box, or a box with
keypoints. A confidence and a track id may follow. The line does not say which it is, so the
`Dialect` comes from the flags, from data.yaml, and from a sample of the files.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ptl_cli.annotations.interface import Copy, Format, Labels, SourceImage, read_bytes, read_text
from ptl_cli.annotations.marks import Mark, finite
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import Move

TITLE = "YOLO files"
TASKS = ("obb", "segment")
_CLASS_AND_FRACTIONS = re.compile(r"^\d+[ \t]+0?\.\d+([ \t]+[\d.]+){3}", re.MULTILINE)
_NUMBERS = re.compile(r"^[ \t]*(\S+([ \t,;]+[-+]?\.?\d[\d.eE+-]*){4}|\d+\s+0?\.\d)", re.MULTILINE)
_FARTHEST = 1.5  # sides of the image. A larger coordinate must be in pixels
# Ultralytics takes a keypoint with two numbers for absent if it is negative, but rejects the whole
# file if any number is below -0.01.
_ABSENT = -0.001


@dataclass(frozen=True)
class Dialect:
    """How to read the lines of one set."""

    task: str | None = None  # one of TASKS
    keypoints: tuple[int, int] | None = None  # how many, and 2 or 3 numbers for each
    has_track_ids: bool = False


class _Line(NamedTuple):
    mark: Mark
    depth: int  # numbers for each keypoint
    extras: list[str]  # the confidence and the track id


class YoloLabels(Labels):
    def __init__(self, dialect: Dialect, path: Path, image: SourceImage) -> None:
        size = image.label_size()
        self._rows = read_text(path).splitlines()
        self._lines: dict[int, _Line] = {}  # by row
        for number, row in enumerate(self._rows):
            if words := _words(row):
                try:
                    self._lines[number] = _parsed(words, size, dialect)
                except ValueError as error:
                    raise InputError(f"{path}, line {number + 1}: {error}") from None
        super().__init__(path, image, [line.mark for line in self._lines.values()], Size(0, 0))

    def encode(self, marks: list[Mark | None], move: Move, copy: Copy, name: str) -> bytes:
        rows = list(self._rows)
        if not move.is_identity:
            for (number, line), mark in zip(self._lines.items(), marks, strict=True):
                rows[number] = _formatted(line._replace(mark=mark), move.target) if mark else ""
        return "".join(f"{row}\n" for row in rows if row.strip()).encode()


def format_for(dialect: Dialect) -> Format:
    return Format(TITLE, partial(YoloLabels, dialect), dialect)


def recognises(path: Path) -> bool:
    """Whether a text file has a line with a class and four fractions."""
    return bool(_CLASS_AND_FRACTIONS.search(_start_of(path)))


def are_meant_as_labels(sample: Sequence[Path]) -> bool:
    """Whether text files that are named after images hold numbers or nothing, unlike captions."""
    starts = list(map(_start_of, sample))
    return any(map(_NUMBERS.search, starts)) or not "".join(starts).strip()


def inferred(stated: Dialect, sample: Sequence[Path]) -> Dialect:
    """Complete what the flags and data.yaml have `stated`, from a sample of a set's files."""
    texts = (read_bytes(path).decode("utf-8-sig", "replace") for path in sample)
    rows = [words[1:] for text in texts for words in map(_words, text.splitlines()) if words]
    if stated.keypoints or not rows:
        return stated
    if stated.task is None and (table := _as_table(rows)) is not None:
        if keypoints := _evident_keypoints(table):
            return Dialect(keypoints=keypoints)
        if _may_be_keypoints(table):
            advice = "give --kpt-shape, such as 17,3, if they are, or else --yolo-task segment"
            raise InputError(f"the lines of {sample[0]} could be keypoints or polygons; {advice}")
    last = {row[-1] if len(row) > 4 else "" for row in rows}
    has_ids = all(map(str.isdecimal, last)) and bool(last - {"0", "1"})
    have_four_corners = {len(row) - has_ids for row in rows} <= {8, 9}
    return Dialect(stated.task or ("obb" if have_four_corners else None), has_track_ids=has_ids)


def _start_of(path: Path) -> str:
    """Enough to recognise a file by. Without the zero bytes, UTF-16 is recognised and refused."""
    return read_bytes(path, 4096).replace(b"\0", b"").decode("utf-8-sig", "ignore")


def _as_table(rows: list[list[str]]) -> np.ndarray | None:
    """The rows that are longer than a box with extras, if they are all equally long."""
    try:
        return finite([row for row in rows if len(row) > 6] or None)
    except ValueError:
        return None


def _evident_keypoints(table: np.ndarray) -> tuple[int, int] | None:
    """The keypoints' shape, if every third number is a flag that a polygon would not explain."""
    flags, count = table[:, 6::3], table.shape[1]
    if count < 7 or count % 3 != 1 or not set(flags.ravel().tolist()) <= {0, 1, 2}:
        return None
    return (flags.shape[1], 3) if count % 2 or flags.max() == 2 or flags.size > 8 else None


def _may_be_keypoints(table: np.ndarray) -> bool:
    """Whether rows that would be read as polygons also fit keypoints."""
    if table.shape[1] % 2:
        return table.shape[1] % 3 == 1  # with scores in place of the flags
    # Keypoints with two numbers each lie in their box and spread over it. A polygon's do not.
    points = table[:, 4:].reshape(len(table), -1, 2)
    offsets = (points - table[:, None, :2]) / table[:, None, 2:4].clip(1e-6)
    offsets[points.max(axis=2) <= 0] = 0
    is_inside = abs(offsets).max(axis=(1, 2)) <= 0.55
    is_around_centre = ((offsets.min(axis=1) < -0.1) & (offsets.max(axis=1) > 0.1)).all(axis=1)
    return bool(is_inside.mean() > 0.9 and is_around_centre.mean() > 0.5)


def _words(row: str) -> list[str]:
    return [] if row.lstrip().startswith("#") else row.split()


def _parsed(words: list[str], size: Size, dialect: Dialect) -> _Line:
    try:
        numbers = finite(words[1:])
    except ValueError:
        raise ValueError("needs a class and then numbers, with spaces between") from None
    count, shape = len(numbers), dialect.keypoints
    shape = shape or (None if dialect.task else _evident_keypoints(numbers[None]))
    if shape and count > 5:
        used = 4 + shape[0] * shape[1]
        if not used <= count <= used + 2:
            raise ValueError(f"{count} numbers do not fit kpt_shape {list(shape)}; see --kpt-shape")
        keypoints = _keypoints(numbers[4:used].reshape(shape), size)
        mark = Mark(words[0], _box(numbers, size), keypoints=keypoints)
    else:
        has_id = count > 4 and words[-1].isdecimal() and (dialect.has_track_ids or numbers[-1] > 1)
        used = (count - has_id) // 2 * 2
        if used < 4:
            raise ValueError(f"{count} numbers are neither a box nor a polygon")
        if used == 4:
            mark = Mark(words[0], _box(numbers, size))
        else:
            is_oriented_box = dialect.task == "obb" and used == 8
            polygon = _in_pixels(numbers[:used], size)
            mark = Mark(words[0], polygons=[polygon], is_oriented_box=is_oriented_box)
    extras = words[1 + used :]
    if not all(word.isdecimal() or 0 <= float(word) <= 1 for word in extras):
        raise ValueError(f"{' '.join(extras)} at its end is not a confidence or a track id")
    return _Line(mark, shape[1] if shape else 0, extras)


def _keypoints(rows: np.ndarray, size: Size) -> np.ndarray:
    """Without a flag, a keypoint is absent if it is negative or, as many sets have it, at 0 0."""
    has_flags = rows.shape[1] == 3
    seen = rows[:, 2] if has_flags else (rows.min(axis=1) >= 0) & (rows.max(axis=1) > 0)
    return np.c_[_in_pixels(rows[:, :2] * (seen > 0)[:, None], size), seen]


def _box(numbers: np.ndarray, size: Size) -> np.ndarray:
    centre, sides = _in_pixels(numbers[:4], size)
    if sides.min() < 0:
        raise ValueError("the box has a negative side")
    return np.concatenate([centre - sides / 2, centre + sides / 2])


def _in_pixels(fractions: np.ndarray, size: Size) -> np.ndarray:
    if abs(fractions).max() > _FARTHEST:
        raise ValueError("coordinates must be fractions of the image's sides")
    return fractions.reshape(-1, 2) * size


def _formatted(line: _Line, size: Size) -> str:
    mark, rows = line.mark, [polygon / size for polygon in line.mark.polygons]
    if mark.box is not None:
        low, high = mark.box.reshape(2, 2) / size
        rows += [(low + high) / 2, high - low]
    if mark.keypoints is not None:
        points = mark.keypoints / (*size, 1)
        is_seen = points[:, 2:] > 0
        rows.append(points if line.depth == 3 else np.where(is_seen, points[:, :2], _ABSENT))
    numbers = (f"{one:.7f}".rstrip("0").rstrip(".") for row in rows for one in row.ravel().tolist())
    return " ".join([str(mark.category), *numbers, *line.extras])
