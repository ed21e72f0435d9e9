"""COCO's files: one JSON object with the boxes, outlines and keypoints of many images."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from ptl_cli.annotations import coco_objects
from ptl_cli.annotations.coco_objects import Entry
from ptl_cli.annotations.marks import Mark
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import Move

_LINKS = ("coco_url", "flickr_url", "path")  # which lead to the original


@dataclass(frozen=True)
class Coco:
    path: Path
    document: dict[str, Any]
    entries: dict[str, list[Entry]]  # by the image's name in the source folder

    def omissions(self) -> list[str]:
        """What the output will lack, for a note."""
        images, annotations = self.document["images"], self.document["annotations"]
        found = [entry for entries in self.entries.values() for entry in entries]
        counts = {
            "images that are not here": len(images) - len(found),
            "annotations of no image here": len(annotations)
            - sum(len(self._of(one)) for one in found),
        }
        fields = sorted({key for one in annotations for key in coco_objects.unmovable(one)})
        lacks = [f"{what} ({count:,})" for what, count in counts.items() if count]
        return lacks + [f"the field {name}, which ptl cannot move" for name in fields]

    def check_size(self, name: str, size: Size, image: Path) -> None:
        for entry in self.entries[name]:
            for stated in (_stated_size(entry), *map(coco_objects.size_of_runs, self._of(entry))):
                if all(stated) and stated != size:
                    sizes = f"{image} is {size.width} x {size.height} px when upright"
                    cause = "its EXIF orientation" if stated == size[::-1] else "resizing"
                    claim = f"{self.path} says {stated.width} x {stated.height}"
                    raise InputError(f"{sizes}, but {claim}; were its labels made before {cause}?")

    def check_agrees(self, other: "Coco") -> None:
        """Splits often number their images alike, so one whose own are missing takes another's."""
        for name in sorted(self.entries.keys() & other.entries.keys()):
            own, theirs = self._boxes(name), other._boxes(name)
            if own and theirs and own.isdisjoint(theirs):
                doubt = f"{self.path} and {other.path} give {name} other boxes, for other splits"
                raise InputError(f"{doubt}; add the missing images, or move their file away")

    def marks(self, name: str) -> list[Mark]:
        return [coco_objects.drawn(one) for entry in self.entries[name] for one in self._of(entry)]

    def moved(self, copies: Mapping[str, Sequence[tuple[str, Move]]]) -> tuple[bytes, int]:
        """The file for each image's named copies, and how many annotations were dropped."""
        images, annotations, dropped = [], [], 0
        for name, entries in self.entries.items():
            own = copies.get(name, ())
            for entry, (copy, (output, move)) in product(entries, enumerate(own)):
                image = _image(entry, output, move.target) | _new_id(entry, copy, len(own))
                images.append(image)
                for annotation in self._of(entry):
                    with _explained(self.path, annotation):
                        moved = coco_objects.moved(annotation, move)
                    dropped += moved is None
                    if moved:
                        ids = _new_id(annotation, copy, len(own)) | {"image_id": image["id"]}
                        annotations.append(moved | ids)
        document = self.document | {"images": images, "annotations": annotations}
        return json.dumps(document).encode(), dropped

    def _boxes(self, name: str) -> set[tuple[int, ...]]:
        boxes = (one.get("bbox") for entry in self.entries[name] for one in self._of(entry))
        return {tuple(round(float(number)) for number in box) for box in boxes if box}

    def _of(self, image: Entry) -> list[Entry]:
        return self._by_image.get(_id(image["id"]), [])

    @cached_property
    def _by_image(self) -> dict[str, list[Entry]]:
        by_image = defaultdict(list)
        for annotation in self.document["annotations"]:
            by_image[_id(annotation["image_id"])].append(annotation)
        return by_image


def read_document(path: Path) -> dict[str, Any] | None:
    """None for any other JSON, and for panoptic files, whose places are in other files."""
    data = path.read_bytes()
    if not (b'"file_name"' in data and (b'"images"' in data or b'"annotations"' in data)):
        return None
    try:
        document = json.loads(data)
    except ValueError as error:
        raise InputError(f"{path}: not JSON in UTF-8, or cut short ({error})") from None
    match document:
        case {"annotations": [{"segments_info": _}, *_]}:
            return None
        case {"images": [{"file_name": _}, *_], "annotations": list()}:
            _check(document, path)
            return document
    return None


def _check(document: dict[str, Any], path: Path) -> None:
    """Now, and not after all the images."""
    ids = set()
    for image in document["images"]:
        with _explained(path, image):
            _stated_size(image)
            if _id(image["id"]) in ids or not image["file_name"].strip():
                raise ValueError("each image needs a file_name, and an id of its own")
            ids.add(_id(image["id"]))
    for annotation in document["annotations"]:
        with _explained(path, annotation):
            _id(annotation["image_id"])
            coco_objects.as_mark(annotation)
            coco_objects.size_of_runs(annotation)


@contextmanager
def _explained(path: Path, entry: Any) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        which = f"the entry with id {entry.get('id')}" if isinstance(entry, dict) else "an entry"
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: {which} is not as COCO has them ({cause})") from None


def _id(value: object) -> str:
    """Tables turn 1 into 1.0 or "1"."""
    return str(value).removesuffix(".0")


def _stated_size(image: Entry) -> Size:
    return Size(*(round(float(image.get(side) or 0)) for side in Size._fields))


def _image(entry: Entry, output: str, size: Size) -> Entry:
    name = posixpath.join(posixpath.dirname(entry["file_name"]), posixpath.basename(output))
    kept = {key: value for key, value in entry.items() if key not in _LINKS}
    return kept | {"file_name": name, "width": size.width, "height": size.height}


def _new_id(entry: Entry, copy: int, copies: int) -> Entry:
    """It depends on the old one alone, so that several files of one set still agree."""
    if copies == 1 or (old := entry.get("id")) is None:
        return {}
    return {"id": int(old) * copies + copy if isinstance(old, int | float) else f"{old}-{copy + 1}"}
