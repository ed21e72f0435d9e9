"""LabelMe's JSON files: one for each image, with its shapes and often a copy of the image."""

import base64
import io
import json
import math
import posixpath
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ptl_cli.annotations.interface import Copy, Format, Labels, SourceImage, explained, read_bytes
from ptl_cli.annotations.marks import Bitmap, Mark, finite
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import Move, bounds, box_corners

Shape = dict[str, Any]

_ORIENTED_BOXES = ("oriented_rectangle", "rotation", "quadrilateral")  # the last two: X-AnyLabeling
_SIZE_KEYS = ("imageWidth", "imageHeight")
_CIRCLE_ERROR = 0.05  # pixels between a circle and the polygon that stands for it
_DECIMALS = 3


class LabelMeLabels(Labels):
    def __init__(self, path: Path, image: SourceImage) -> None:
        self._document = _parsed(path)
        with explained(f"{path}: not as LabelMe has it"):
            marks = list(map(_as_mark, self._document["shapes"]))
            stated = Size(*(int(self._document.get(key) or 0) for key in _SIZE_KEYS))
            if not all(stated) and (embedded := self._document.get("imageData")):
                stated = Size(*_decoded(embedded).size)
        super().__init__(path, image, marks, stated)
        self._stated = stated

    def encode(self, marks: list[Mark | None], move: Move, copy: Copy, name: str) -> bytes:
        document = dict(self._document)
        is_unchanged = move.is_identity and self._stated in (move.target, (0, 0))
        if not is_unchanged or copy.name != self.image.name:
            document["imagePath"] = posixpath.relpath(copy.name, posixpath.dirname(name) or ".")
        if not is_unchanged:
            document |= dict(zip(_SIZE_KEYS, move.target, strict=True))
            if document.get("imageData"):  # LabelMe shows this copy, and never opens the file
                document["imageData"] = base64.b64encode(copy.data).decode()
        if not move.is_identity:
            document["shapes"] = [
                shape | changes
                for shape, mark in zip(document["shapes"], marks, strict=True)
                for changes in (_changes(shape, mark, move) if mark else [])
            ]
        return json.dumps(document, indent=2).encode()


FORMAT = Format("LabelMe files", LabelMeLabels)


def recognises(path: Path) -> bool:
    data = read_bytes(path).replace(b"\0", b"")
    return b'"shapes"' in data and (b'"imagePath"' in data or b'"imageData"' in data)


def stated_image(path: Path) -> str:
    """The name that the file gives for its image."""
    return str(_parsed(path).get("imagePath") or "")


def holds_image(path: Path) -> bool:
    return bool(_parsed(path).get("imageData"))


def _parsed(path: Path) -> dict[str, Any]:
    with explained(f"{path}: not JSON in UTF-8, or cut short"):
        return dict(json.loads(read_bytes(path)))


def _kind(shape: Shape) -> str:
    return shape.get("shape_type") or "polygon"


def _as_mark(shape: Shape) -> Mark:
    label, points = shape.get("label"), finite(shape["points"]).reshape(-1, 2)
    match _kind(shape), len(points):
        case "rectangle", 2 | 4:
            return Mark(label, bounds([points]))
        case "polygon", count if count >= 3:
            return Mark(label, polygons=[points])
        case kind, 4 if kind in _ORIENTED_BOXES:
            return Mark(label, polygons=[points], is_oriented_box=True)
        case "circle", 2:
            return Mark(label, polygons=[_circle(*points)])
        case "line" | "linestrip" | "polygon", count if count >= 2:
            return Mark(label, lines=[points])
        case "point" | "points" | "linestrip" | "polygon", count if count:
            return Mark(label, keypoints=np.c_[points, np.ones(count)])
        case "mask", 2:
            pixels = np.atleast_3d(np.asarray(_decoded(shape["mask"])))[..., 0] > 0
            bitmap = Bitmap.cropped(pixels.astype(np.uint8), *points[0].astype(int).tolist())
            return Mark(label, bitmap=bitmap)
    raise ValueError(f"ptl cannot move a {_kind(shape)} with {len(points)} points")


def _changes(shape: Shape, mark: Mark, move: Move) -> list[Shape]:
    """The fields that change, for each piece of a shape that is left."""
    kind = _kind(shape)
    if mark.box is not None:
        corners = box_corners(mark.box)
        return [_points(corners if len(shape["points"]) == 4 else corners[::2])]
    if mark.bitmap:  # its two points are its first and its last pixel
        corners = mark.bitmap.box.reshape(2, 2) - np.array([[0], [1]])
        return [_points(corners) | {"mask": _encoded(mark.bitmap.pixels)}]
    if mark.keypoints is not None:
        return [_points(mark.keypoints[mark.keypoints[:, 2] > 0, :2])]
    if kind == "circle":
        centre, rim = move.points(finite(shape["points"]))[0]
        errors = np.linalg.norm(mark.polygons[0] - centre, axis=1) - math.dist(centre, rim)
        if abs(errors).max() < _CIRCLE_ERROR and len(errors) == len(_as_mark(shape).polygons[0]):
            return [_points(np.array([centre, rim]))]
        return [_points(mark.polygons[0]) | {"shape_type": "polygon"}]
    if mark.is_oriented_box and "direction" in shape:
        across, down = mark.polygons[0][1] - mark.polygons[0][0]
        return [_points(mark.polygons[0]) | {"direction": math.atan2(down, across) % math.tau}]
    return list(map(_points, mark.polygons or mark.lines))


def _circle(centre: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """A polygon that follows the circle. In perspective, a circle is no longer one."""
    radius = math.dist(centre, rim)
    count = min(max(math.ceil(math.pi * math.sqrt(radius / (2 * _CIRCLE_ERROR))), 12), 1000)
    angles = np.arange(count) * math.tau / count
    return centre + radius * np.c_[np.cos(angles), np.sin(angles)]


def _points(points: np.ndarray) -> Shape:
    return {"points": points.round(_DECIMALS).tolist()}


def _decoded(text: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(text)))


def _encoded(pixels: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()
