"""YOLO's files: a line for each box, polygon or pose, in fractions of the image's sides."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ptl_cli.datasets.annotations.marks import Mark
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import Move

KeypointShape = tuple[int, int] | None  # how many, and 2 or 3 numbers for each

_LOOKS_LIKE_A_LABEL = re.compile(r"^\s*[^\s,]+([ \t,]+[-+]?\.?\d[\d.eE+-]*){4}", re.MULTILINE)
_FARTHEST = 2  # sides; more must be pixels
_SPLIT_KEYS = ("train", "val", "test")


class Line(NamedTuple):
    mark: Mark
    depth: int = 0  # numbers for each keypoint
    confidence: tuple[str, ...] = ()


def read_labels(path: Path, size: Size, keypoints: KeypointShape) -> list[Line] | None:
    """None for other text, such as a caption."""
    text = read_text(path)
    if text.strip() and not _LOOKS_LIKE_A_LABEL.search(text):
        return None
    return [
        _parsed(line.split(), size, keypoints, f"{path}, line {number}")
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip() and not line.lstrip().startswith("#")
    ]


def moved_labels(lines: list[Line], move: Move) -> list[str]:
    marks = ((line.mark.moved(move), line) for line in lines)
    return [_formatted(line._replace(mark=mark), move.target) for mark, line in marks if mark]


def read_text(path: Path) -> str:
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
    if keypoints and len(numbers) == 4 + keypoints[0] * keypoints[1]:
        points = numbers[4:].reshape(keypoints)
        seen = points[:, 2] if keypoints[1] == 3 else np.heaviside(points.max(axis=1), 0)
        marked = np.c_[_in_pixels(points[:, :2] * (seen > 0)[:, None], size, where), seen]
        return Line(Mark(words[0], _box(numbers, size, where), keypoints=marked), keypoints[1])
    if len(numbers) in (4, 5):
        return Line(Mark(words[0], _box(numbers, size, where)), confidence=tuple(words[5:]))
    if len(numbers) < 6 or len(numbers) % 2:
        cause = f"{where}: {len(numbers)} numbers are neither a box nor a polygon"
        raise InputError(f"{cause}; for keypoints, the set needs a data.yaml with kpt_shape")
    return Line(Mark(words[0], polygons=[_in_pixels(numbers, size, where)]))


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


def read_description(path: Path) -> dict[str, Any] | None:
    """A set's data.yaml; None for any other YAML."""
    import yaml

    try:
        table = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not YAML ({' '.join(str(error).split())})") from None
    return table if isinstance(table, dict) and table.keys() & {"names", "kpt_shape"} else None


def keypoint_shape(description: dict[str, Any], path: Path) -> KeypointShape:
    match description.get("kpt_shape"):
        case None:
            return None
        case [int(count), 2 | 3 as depth]:
            return count, depth
    raise InputError(f"{path}: kpt_shape must be like [17, 3]")


def relocated(description: dict[str, Any], folder: Path) -> bytes:
    """A data.yaml from `folder`, that no longer leads a trainer back to the originals."""
    import yaml

    def inside(place: Any) -> Any:
        if not isinstance(place, str):
            return list(map(inside, place)) if isinstance(place, list) else place
        full = Path(str(description.get("path") or ""), place)
        tails = (Path(*full.parts[start:]) for start in range(full.is_absolute(), len(full.parts)))
        found = (one for one in tails if ".." not in one.parts and (folder / one).exists())
        return next(found, Path(place)).as_posix()

    kept = {key: one for key, one in description.items() if key not in ("path", "download")}
    kept |= {key: inside(kept[key]) for key in _SPLIT_KEYS if key in kept}
    return yaml.safe_dump(kept, sort_keys=False, allow_unicode=True).encode()
