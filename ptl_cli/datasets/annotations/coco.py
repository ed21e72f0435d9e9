"""COCO's files: one JSON object with the boxes, outlines and keypoints of many images."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ptl_cli.datasets.annotations import runs
from ptl_cli.datasets.annotations.marks import Mark, is_tight
from ptl_cli.datasets.annotations.yolo import read_text
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.polygons import area
from ptl_cli.geometry.shapes import Move, bounds

Entry = dict[str, Any]
_LINKS = ("coco_url", "flickr_url", "path")  # which lead to the original
_DECIMALS = 3


@dataclass(frozen=True)
class Coco:
    path: Path
    document: dict[str, Any]
    entries: dict[str, list[Entry]]  # by the image's name in the source folder

    @cached_property
    def annotations(self) -> dict[str, list[Entry]]:
        by_image = defaultdict(list)
        for annotation in self.document["annotations"]:
            by_image[str(annotation["image_id"])].append(annotation)
        return by_image

    def check_size(self, name: str, size: Size, image: Path) -> None:
        for entry in self.entries[name]:
            stated = _stated_size(entry)
            if all(stated) and stated != size:
                sizes = f"{image} is {size.width} x {size.height} px when upright"
                cause = "its EXIF orientation" if stated == size[::-1] else "resizing"
                claim = f"{self.path} says {stated[0]} x {stated[1]}"
                raise InputError(f"{sizes}, but {claim}; were its labels made before {cause}?")

    def marks(self, name: str) -> list[Mark]:
        """Those of one image, with run lengths as the outlines of their pixels."""
        own = [one for entry in self.entries[name] for one in self.annotations[str(entry["id"])]]
        return [
            replace(_mark(one), polygons=runs.outlines(runs.decoded(one["segmentation"])))
            if _has_runs(one)
            else _mark(one)
            for one in own
        ]

    def moved(self, copies: Mapping[str, Sequence[tuple[str, Move]]]) -> tuple[bytes, int]:
        """The file for each image's named copies, and how many annotations were dropped."""
        images, annotations, dropped = [], [], 0
        for name, entries in self.entries.items():
            own = copies.get(name, ())
            for entry, (copy, (output, move)) in ((a, b) for a in entries for b in enumerate(own)):
                images.append(_image(entry, output, move.target) | _ids(entry, copy, len(own)))
                for annotation in self.annotations[str(entry["id"])]:
                    with _explained(self.path):
                        changes = _changes(annotation, move)
                    if changes is None:
                        dropped += 1
                    else:
                        annotations.append(annotation | changes | _ids(annotation, copy, len(own)))
        document = self.document | {"images": images, "annotations": annotations}
        return json.dumps(document).encode(), dropped


def read_document(path: Path) -> dict[str, Any] | None:
    """None for any other JSON, and for panoptic files, whose places are in other files."""
    text = read_text(path)
    if '"annotations"' not in text and '"images"' not in text:
        return None
    try:
        document = json.loads(text)
    except ValueError as error:
        raise InputError(f"{path}: not JSON, or cut short ({error})") from None
    match document:
        case {"annotations": [{"segments_info": _}, *_]}:
            return None
        case {"images": [{"file_name": _}, *_], "annotations": list()}:
            with _explained(path):  # now, and not after all the images
                for annotation in document["annotations"]:
                    _mark(annotation), annotation["image_id"]
                list(map(_stated_size, document["images"]))
                ids = {
                    str(entry["id"]) for entry in document["images"] if entry["file_name"].strip()
                }
            if len(ids) < len(document["images"]):
                raise InputError(f"{path}: each image needs a file_name, and an id of its own")
            return document
    return None


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f"one has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: its entries are not as COCO has them ({cause})") from None


def _stated_size(entry: Entry) -> Size:
    return Size(*(round(float(entry.get(side) or 0)) for side in Size._fields))


def _has_runs(annotation: Entry) -> bool:
    return isinstance(annotation.get("segmentation"), dict)


def _mark(annotation: Entry) -> Mark:
    box = keypoints = None
    if annotation.get("bbox"):
        left, top, width, height = map(float, annotation["bbox"])
        box = np.array([left, top, left + width, top + height])
    if annotation.get("keypoints"):
        keypoints = np.array(annotation["keypoints"], float).reshape(-1, 3)
    parts = [] if _has_runs(annotation) else annotation.get("segmentation") or []
    parts = [parts] if parts and not isinstance(parts[0], list) else parts
    polygons = [np.array(part, float).reshape(-1, 2) for part in parts if len(part) >= 6]
    return Mark(annotation.get("category_id"), box, polygons, keypoints)


def _changes(annotation: Entry, move: Move) -> Entry | None:
    before = _mark(annotation)
    if (mark := before.moved(move)) is None:
        return None
    changes: Entry = {}
    box = mark.box
    if _has_runs(annotation):
        pixels = runs.decoded(annotation["segmentation"])
        if (moved := runs.moved(pixels, move)) is None:
            return None
        changes["segmentation"] = runs.encoded(moved, like=annotation["segmentation"])
        changes["area"] = int(moved.sum())
        if before.box is not None and is_tight(before.box, [runs.extent(pixels)]):
            box = bounds([runs.extent(moved)])
    elif mark.polygons:
        changes["segmentation"] = [_rounded(polygon) for polygon in mark.polygons]
        changes["area"] = round(sum(map(area, mark.polygons)), _DECIMALS)
    elif annotation.get("segmentation"):  # of too few points to be one
        changes["segmentation"] = []
    if box is not None:
        changes["bbox"] = _rounded(np.r_[box[:2], box[2:] - box[:2]])
        changes.setdefault("area", round(changes["bbox"][2] * changes["bbox"][3], _DECIMALS))
    if mark.keypoints is not None:
        rows = mark.keypoints.round(_DECIMALS).tolist()
        changes["keypoints"] = [one for x, y, seen in rows for one in (x, y, int(seen))]
        changes["num_keypoints"] = sum(seen > 0 for _, _, seen in rows)
    return changes


def _image(entry: Entry, output: str, size: Size) -> Entry:
    folder = posixpath.dirname(entry["file_name"])
    name = posixpath.join(folder, posixpath.basename(output))
    kept = {key: value for key, value in entry.items() if key not in _LINKS}
    return kept | {"file_name": name, "width": size.width, "height": size.height}


def _ids(entry: Entry, copy: int, copies: int) -> Entry:
    """They depend on the old ones alone, so that several files of one set still agree."""
    ids = {key: entry[key] for key in ("id", "image_id") if key in entry and copies > 1}
    return {
        key: old * copies + copy if isinstance(old, int) else f"{old}-{copy + 1}"
        for key, old in ids.items()
    }


def _rounded(numbers: np.ndarray) -> list[float]:
    return numbers.ravel().round(_DECIMALS).tolist()
