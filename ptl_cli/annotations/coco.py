"""COCO's JSON files, each with the boxes, outlines and keypoints of many images.

Because images share the file, `CocoLabels` encodes only the part for one copy of one image, and
`CocoFile.joined` puts the parts together when all the images are done.
"""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from ptl_cli.annotations.index import ImageIndex
from ptl_cli.annotations.interface import (
    Copy,
    Format,
    Labels,
    SourceImage,
    explained,
    read_bytes,
)
from ptl_cli.annotations.marks import Bitmap, Mark, finite, moved_keypoints, turned_box
from ptl_cli.annotations.naming import are_of_other_splits, grouped
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.polygons import area
from ptl_cli.geometry.shapes import Move, bounds, box_corners

Entry = dict[str, Any]  # an element of "images" or of "annotations"

TITLE = "COCO files"
_LINKS = ("coco_url", "flickr_url", "path")  # fields that lead to the original image
_OTHER_BOX = re.compile(r".*_b?box")  # such as COCO-WholeBody's face_box
_OTHER_KEYPOINTS = re.compile(r".*_(kpts|keypoints)")
_UNMOVABLE = re.compile(r"dp_.*|segments_info|.*_seg(m|mentation)?|rbox|obb|poly(gon)?|bezier_pts")
_DECIMALS = 3


class CocoFile:
    """A whole file, checked, with its entries matched to the images of the input folder."""

    def __init__(self, root: Path, name: str, document: Entry, index: ImageIndex) -> None:
        self.name, self.path, self.document = name, root / name, document
        self.format = Format(TITLE, lambda _, image: CocoLabels(self, image))
        self.ids_per_image = 1  # the most outputs that one of its images has. The job sets it
        self._annotations = self._checked_annotations()
        self._entries: dict[str, list[tuple[int, Entry]]] = {}
        places = index.locate([entry["file_name"] for entry in document["images"]], name)
        for number, (entry, place) in enumerate(zip(document["images"], places, strict=True)):
            if place:  # its name may have led elsewhere, such as to the labeller's machine
                entry = entry | {"file_name": place.relative_name}
                self._entries.setdefault(place.image, []).append((number, entry))

    @property
    def images(self) -> Collection[str]:
        return self._entries.keys()

    def entries_of(self, image: str) -> list[tuple[int, Entry]]:
        """An image's entries in "images", with their positions there."""
        return self._entries[image]

    def annotations_of(self, image: str) -> list[tuple[int, Entry]]:
        """An image's entries in "annotations", with their positions there."""
        ids = (_id(entry["id"]) for _, entry in self._entries[image])
        return [pair for own in ids for pair in self._annotations.get(own, [])]

    def boxes_of(self, image: str) -> set[tuple[int, ...]]:
        boxes = (annotation.get("bbox") for _, annotation in self.annotations_of(image))
        return {tuple(round(float(number)) for number in box) for box in boxes if box}

    def omissions(self) -> str:
        """Describe the entries that the output will lack, if there are any."""
        counts = {
            "images that are not here": len(self.document["images"])
            - sum(map(len, self._entries.values())),
            "annotations of no image here": len(self.document["annotations"])
            - sum(len(self.annotations_of(image)) for image in self.images),
        }
        return "; ".join(f"{what} ({count:,})" for what, count in counts.items() if count)

    def part(self, image: str, number: int, changes: Entry, moved: Iterable[Entry | None]) -> bytes:
        """Encode output `number` of an image, from the changes to its entry and its annotations."""
        images = []
        for position, entry in self._entries[image]:
            own = entry | changes | self._new_id(entry["id"], number)
            if name := changes.get("file_name"):
                own["file_name"] = posixpath.join(posixpath.dirname(entry["file_name"]), name)
            if "width" in changes:
                own = {key: value for key, value in own.items() if key not in _LINKS}
            images.append((position, own))
        new_ids = {
            _id(old["id"]): new["id"]
            for (_, old), (_, new) in zip(self._entries[image], images, strict=True)
        }
        annotations = [
            (position, new | self._new_id(old.get("id"), number))
            for (position, old), new in zip(self.annotations_of(image), moved, strict=True)
            if new
        ]
        for _, annotation in annotations:
            annotation["image_id"] = new_ids[_id(annotation["image_id"])]
        return json.dumps({"images": images, "annotations": annotations}).encode()

    def unchanged_part(self, image: str) -> bytes:
        """The part for an image that is copied as it is."""
        return self.part(image, 0, {}, (entry for _, entry in self.annotations_of(image)))

    def joined(self, parts: Iterable[str]) -> bytes:
        """The whole file, with the entries of `parts` in the order of their originals."""
        lists: dict[str, list[Any]] = {"images": [], "annotations": []}
        for part in map(json.loads, parts):
            for key, pairs in lists.items():
                pairs += part[key]
        document = self.document | {
            key: [entry for _, entry in sorted(pairs, key=lambda pair: pair[0])]
            for key, pairs in lists.items()
        }
        return read_bytes(self.path) if document == self.document else json.dumps(document).encode()

    def _new_id(self, old: object, number: int) -> Entry:
        """A copy's id depends on the old id alone, so that several files of a set still agree."""
        if self.ids_per_image == 1 or old is None:
            return {}
        if isinstance(old, int | float):
            return {"id": int(old) * self.ids_per_image + number}
        return {"id": f"{old}-{number + 1}"}

    def _checked_annotations(self) -> dict[str, list[tuple[int, Entry]]]:
        """Group the annotations by image id. A damaged file is refused now, before any work."""
        ids, by_image, fields = set(), defaultdict(list), set[str]()
        for entry in self.document["images"]:
            with explained(self._malformed(entry)):
                _stated_size(entry)
                if _id(entry["id"]) in ids or not entry["file_name"].strip():
                    raise ValueError("each image needs a file_name, and an id of its own")
                ids.add(_id(entry["id"]))
        for position, entry in enumerate(self.document["annotations"]):
            with explained(self._malformed(entry)):
                by_image[_id(entry["image_id"])].append((position, entry))
                fields.update(
                    key for key, one in entry.items() if one and isinstance(one, list | dict)
                )
                _as_mark(entry)
        if unmovable := sorted(filter(_UNMOVABLE.fullmatch, fields)):
            advice = f"remove that field, or leave the file out with --ignore {self.name}"
            raise InputError(f"{self.path}: ptl cannot move its {unmovable[0]}; {advice}")
        return by_image

    def _malformed(self, entry: object) -> str:
        which = f"the entry with id {entry.get('id')}" if isinstance(entry, dict) else "an entry"
        return f"{self.path}: {which} is not as COCO has them"


class CocoLabels(Labels):
    def __init__(self, file: CocoFile, image: SourceImage) -> None:
        self._file, self._annotations = file, [one for _, one in file.annotations_of(image.name)]
        self._malformed = f"{file.path}: an annotation of {image.name} is not as COCO has them"
        self._stated = _stated_size(file.entries_of(image.name)[0][1])
        with explained(self._malformed):
            sizes = {Size(*runs["size"][::-1]) for runs in map(_runs, self._annotations) if runs}
            if sizes - {image.size, image.size[::-1]}:
                raise ValueError("its run lengths are for an image of another size")
            marks = [replace(_as_mark(one), bitmap=_bitmap(one)) for one in self._annotations]
        super().__init__(file.path, image, marks, self._stated)
        for size in sizes - {self.upright_from_labels.source}:
            # Run lengths are pixels, so their size is the size of the frame they were drawn in.
            whole = Mark(None, np.array([0, 0, *size]))
            self.upright_from_labels = image.upright_from_labels(file.path, size, [whole])

    def encode(self, marks: list[Mark | None], move: Move, copy: Copy, name: str) -> bytes:
        changes: Entry = {"file_name": posixpath.basename(copy.name)}
        if not move.is_identity or (all(self._stated) and self._stated != move.target):
            changes |= move.target._asdict()
        with explained(self._malformed):
            moved = [
                None
                if new is None
                else entry
                if move.is_identity
                else _moved(entry, old, new, move)
                for entry, old, new in zip(self._annotations, self.marks, marks, strict=True)
            ]
        return self._file.part(self.image.name, copy.number, changes, moved)


def check_splits_agree(files: Iterable[CocoFile]) -> None:
    """Splits often number their images alike, so one whose own are missing takes another's."""
    pairs = [(image, file) for file in files for image in file.images]
    for sharing in grouped(pairs, lambda pair: pair[0]).values():
        for (image, first), (_, second) in combinations(sharing, 2):
            if not are_of_other_splits(first.name, second.name):
                continue
            own, theirs = first.boxes_of(image), second.boxes_of(image)
            if own and theirs and own.isdisjoint(theirs):
                doubt = f"{first.path} and {second.path} give {image} other boxes, for other splits"
                advice = "add the missing images, or leave a file out with --ignore"
                raise InputError(f"{doubt}; {advice}")


def read_document(path: Path) -> Entry | None:
    """Parse a COCO file. Returns None for any other JSON."""
    data = read_bytes(path)
    keys = data.replace(b"\0", b"")  # as they also stand in UTF-16
    if not (b'"file_name"' in keys and (b'"images"' in keys or b'"annotations"' in keys)):
        return None
    with explained(f"{path}: not JSON in UTF-8, or cut short"):
        document = json.loads(data)
    match document:
        case {"images": [{"file_name": _}, *_], "annotations": list()}:
            return document
    return None


def _id(value: object) -> str:
    """An id as text, because tools that pass through tables turn 1 into 1.0 or "1"."""
    return str(value).removesuffix(".0")


def _stated_size(image: Entry) -> Size:
    return Size(*(round(float(image.get(side) or 0)) for side in Size._fields))


def _as_mark(annotation: Entry) -> Mark:
    """An annotation's shapes, apart from its run lengths, which are slow to decode."""
    box, keypoints = _box(annotation.get("bbox")), None
    if annotation.get("keypoints"):
        keypoints = finite(annotation["keypoints"]).reshape(-1, 3)
    parts = [] if _runs(annotation) else annotation.get("segmentation") or []
    parts = [parts] if parts and not isinstance(parts[0], list) else parts
    polygons = [finite(part).reshape(-1, 2) for part in parts]
    polygons = [polygon for polygon in polygons if len(polygon) >= 3]
    if box is not None and not polygons and (degrees := _cvat_rotation(annotation)):
        polygons = [turned_box(box, degrees)]
        box = bounds(polygons)
    return Mark(annotation.get("category_id"), box, polygons, keypoints)


def _box(numbers: Any) -> np.ndarray | None:
    if not any(numbers or ()):
        return None
    left, top, width, height = finite(numbers).tolist()
    return np.array([left, top, left + width, top + height])


def _cvat_rotation(annotation: Entry) -> float:
    attributes = annotation.get("attributes")
    return float(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0


def _moved(annotation: Entry, before: Mark, after: Mark, move: Move) -> Entry:
    """The annotation with every field that depends on a place renewed."""
    moved = dict(annotation)
    if after.box is not None:
        moved["bbox"] = _left_top_width_height(after.box)
    if runs := _runs(annotation):
        moved["segmentation"] = _as_runs(after.bitmap, move.target, like=runs)
    elif after.polygons or annotation.get("segmentation"):
        moved["segmentation"] = list(map(_rounded, after.polygons))
    if after.keypoints is not None:
        moved["keypoints"] = _flat_keypoints(after.keypoints)
        moved["num_keypoints"] = int((after.keypoints[:, 2] > 0).sum())
    if (renewed := _area(annotation.get("area"), before, after, move)) is not None:
        moved["area"] = round(renewed, _DECIMALS)
    if _cvat_rotation(annotation):
        moved["attributes"] = annotation["attributes"] | {"rotation": 0}
    for key, value in annotation.items():
        if isinstance(value, list) and _OTHER_KEYPOINTS.fullmatch(key):
            moved[key] = _flat_keypoints(moved_keypoints(finite(value).reshape(-1, 3), move))
        elif isinstance(value, list) and _OTHER_BOX.fullmatch(key) and any(value):
            box = move.box(_box(value))  # type: ignore[arg-type]
            moved[key] = [0, 0, 0, 0] if box is None else _left_top_width_height(box)
            if box is None and (flag := f"{key.rpartition('_')[0]}_valid") in annotation:
                moved[flag] = False
    return moved


def _area(stated: Any, before: Mark, after: Mark, move: Move) -> float | None:
    """The area of the moved object.

    Without an outline, a stated area may still be the object's own and not its box's. Keypoint
    scores depend on it, so it changes by the factor by which the warp changes the box's region.
    """
    if after.bitmap:
        return int(np.count_nonzero(after.bitmap.pixels))
    if after.polygons:
        return sum(map(area, after.polygons))
    if before.box is None or after.box is None:
        if not stated or not (points := [part for part in before.points() if len(part)]):
            return None
        region = box_corners(bounds(points) + np.array([-1, -1, 1, 1]))
    else:
        region = box_corners(before.box)
        if stated is None or abs(float(stated) - area(region)) <= 0.01 * area(region):
            return area(box_corners(after.box))
    left = replace(move, min_visible=0).polygons([region])
    return float(stated) * sum(map(area, left)) / (area(region) or 1)


def _runs(annotation: Entry) -> Entry | None:
    """An annotation's segmentation, if that is in run lengths."""
    runs = annotation.get("segmentation")
    return runs if isinstance(runs, dict) else None


def _bitmap(annotation: Entry) -> Bitmap | None:
    if not (runs := _runs(annotation)):
        return None
    from pycocotools import mask

    height, width = runs["size"]
    if isinstance(runs["counts"], list):
        if sum(runs["counts"]) != height * width:
            raise ValueError("its run lengths do not add up to its size")
        runs = mask.frPyObjects(runs, height, width)
    left, top, across, down = mask.toBbox(runs).astype(int).tolist()
    return Bitmap.cropped(mask.decode(runs)[top : top + down, left : left + across], left, top)


def _as_runs(bitmap: Bitmap | None, size: Size, like: Entry) -> Entry:
    """Run lengths as text or as a list of numbers, whichever `like` has."""
    from pycocotools import mask

    pixels = np.zeros(size[::-1], np.uint8, order="F")
    if bitmap:
        left, top, right, bottom = bitmap.box.astype(int)
        pixels[top:bottom, left:right] = bitmap.pixels
    if isinstance(like["counts"], str):
        counts = mask.encode(pixels)["counts"].decode()
    else:
        changes = np.flatnonzero(np.diff(pixels.ravel("F"), prepend=np.uint8(0)))
        counts = np.diff(changes, prepend=0, append=pixels.size).tolist()
    return like | {"size": list(pixels.shape), "counts": counts}


def _flat_keypoints(rows: np.ndarray) -> list[float]:
    """Visibility flags stay whole numbers. A model's output has scores in their place."""
    return [
        number
        for x, y, seen in rows.tolist()
        for number in (round(x, _DECIMALS), round(y, _DECIMALS), seen if seen % 1 else int(seen))
    ]


def _left_top_width_height(box: np.ndarray) -> list[float]:
    return _rounded(np.concatenate([box[:2], box[2:] - box[:2]]))


def _rounded(numbers: np.ndarray) -> list[float]:
    return numbers.ravel().round(_DECIMALS).tolist()
