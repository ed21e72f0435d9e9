"""YOLO's files: a line for each box, polygon or pose, in fractions of the image's sides."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ptl_cli.annotations.marks import Mark
from ptl_cli.annotations.naming import label_words
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import Move

KeypointShape = tuple[int, int] | None  # how many, and 2 or 3 numbers for each

_LOOKS_LIKE_A_LABEL = re.compile(r"^\s*[^\s,]+([ \t,]+[-+]?\.?\d[\d.eE+-]*){4}", re.MULTILINE)
_FARTHEST = 1.5  # sides; more must be pixels, or no place at all


class Line(NamedTuple):
    mark: Mark
    depth: int = 0  # numbers for each keypoint
    confidence: tuple[str, ...] = ()


def read_labels(path: Path, size: Size, keypoints: KeypointShape) -> list[Line] | None:
    """None for other text, such as a caption."""
    text = _read_text(path)
    is_prose = re.search(r"[^\W\d_]{2}", text) and not _LOOKS_LIKE_A_LABEL.search(text)
    if is_prose and not label_words(path.parent.name) and not label_words(path.parent.parent.name):
        return None
    return [
        _parsed(line.split(), size, keypoints, f"{path}, line {number}")
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip() and not line.lstrip().startswith("#")
    ]


def moved_labels(lines: list[Line], move: Move) -> list[str]:
    marks = ((line.mark.moved(move), line) for line in lines)
    return [_formatted(line._replace(mark=mark), move.target) for mark, line in marks if mark]


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError:
        raise InputError(f"{path}: not text in UTF-8") from None


def _parsed(words: list[str], size: Size, keypoints: KeypointShape, where: str) -> Line:
    try:
        numbers = np.array(words[1:], float)
    except ValueError:
        raise InputError(f"{where}: needs a class and then numbers, with spaces between") from None
    count = len(numbers)
    if count == 4 or (count == 5 and 0 <= numbers[4] <= 1):
        return Line(Mark(words[0], _box(numbers, size, where)), confidence=tuple(words[5:]))
    if keypoints := keypoints or _evident_keypoints(numbers):
        if count != 4 + keypoints[0] * keypoints[1]:
            raise InputError(f"{where}: {count} numbers do not fit kpt_shape {list(keypoints)}")
        points = numbers[4:].reshape(keypoints)
        seen = points[:, 2] if keypoints[1] == 3 else np.heaviside(points.max(axis=1), 0)
        marked = np.c_[_in_pixels(points[:, :2] * (seen > 0)[:, None], size, where), seen]
        return Line(Mark(words[0], _box(numbers, size, where), keypoints=marked), keypoints[1])
    if count < 6 or count % 2:
        cause = f"{where}: {count} numbers are neither a box nor a polygon"
        raise InputError(f"{cause}; keypoints need a data.yaml with kpt_shape")
    return Line(Mark(words[0], polygons=[_in_pixels(numbers, size, where)]))


def _evident_keypoints(numbers: np.ndarray) -> KeypointShape:
    """No polygon has an odd count, or a coordinate of 2."""
    flags = numbers[6::3]
    fits = len(flags) > 0 and len(numbers) % 3 == 1 and np.isin(flags, (0, 1, 2)).all()
    return (len(flags), 3) if fits and (len(numbers) % 2 or 2 in flags) else None


def _box(numbers: np.ndarray, size: Size, where: str) -> np.ndarray:
    centre, sides = _in_pixels(numbers[:4], size, where)
    if (sides < 0).any():
        raise InputError(f"{where}: the box has a negative side")
    return np.r_[centre - sides / 2, centre + sides / 2]


def _in_pixels(fractions: np.ndarray, size: Size, where: str) -> np.ndarray:
    if not (abs(fractions) <= _FARTHEST).all():
        raise InputError(f"{where}: coordinates must be fractions of the image's sides")
    return fractions.reshape(-1, 2) * size


def _formatted(line: Line, size: Size) -> str:
    mark, rows = line.mark, [polygon / size for polygon in line.mark.polygons]
    if mark.box is not None:
        low, high = mark.box.reshape(2, 2) / size
        rows += [(low + high) / 2, high - low]
    if mark.keypoints is not None:
        rows.append((mark.keypoints / (*size, 1))[:, : line.depth])
    numbers = (f"{one:.7f}".rstrip("0").rstrip(".") for row in rows for one in row.ravel().tolist())
    return " ".join([str(mark.category), *numbers, *line.confidence]) + "\n"
