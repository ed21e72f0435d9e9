"""Pascal VOC's XML files: one for each image, with a box for each object and for its parts.

VOC counts pixels from 1, and a box includes both of its ends. Tools such as CVAT and LabelMe count
from the image's edge instead, which shows in a coordinate that is 0 or has decimals.
"""

import posixpath
import re
from copy import deepcopy
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from ptl_cli.annotations.interface import Copy, Format, Labels, SourceImage, explained, read_bytes
from ptl_cli.annotations.marks import Mark, finite, turned_box
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import Move, bounds, box_corners

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_COORDINATE = re.compile(r"c?[xy]\d*|[xy]_?(min|max|left|right|top|bottom).*")


class VocLabels(Labels):
    def __init__(self, path: Path, image: SourceImage) -> None:
        self._root = _parsed(path)
        objects = [child for _, child in _objects(self._root)]
        with explained(f"{path}: not as Pascal VOC has it"):
            known = [number for one in objects for number in _coordinates(one)]
            _check_all_are_known(self._root, known, path)
            sides = [(one.text or "").strip() for one in known if one.tag in _SIDES]
            self._is_whole = all(re.fullmatch(r"-?\d+", side) for side in sides)
            self._first_pixel = int(self._is_whole and all(int(side) > 0 for side in sides))
            self._has_whole_polygons = all("." not in (one.text or "") for one in known)
            marks = list(map(self._as_mark, objects))
            lengths = (self._root.findtext(f"size/{side}", "").strip() for side in Size._fields)
            stated = Size(*(round(float(length or 0)) for length in lengths))
        super().__init__(path, image, marks, stated)

    def encode(self, marks: list[Mark | None], move: Move, copy: Copy, name: str) -> bytes:
        root = deepcopy(self._root)
        if copy.name != self.image.name:
            _rename(root.find("filename"), copy.name)
        if copy.name != self.image.name or not move.is_identity:
            _set(root, "path", posixpath.relpath(copy.name, posixpath.dirname(name) or "."))
        if not move.is_identity or root.findtext("size/width") == str(move.target.height):
            for side, length in move.target._asdict().items():
                _set(root, f"size/{side}", length)
        for (parent, element), old, new in zip(_objects(root), self.marks, marks, strict=True):
            if new is None:
                parent.remove(element)
            elif not move.is_identity:
                self._write(element, new)
                if not all(move.points(shape)[1].all() for shape in _shapes_within(old, move)):
                    _set(element, "truncated", 1)
        return ElementTree.tostring(root, "utf-8") + b"\n"

    def _as_mark(self, element: Element) -> Mark:
        box, polygons, keypoints = None, [], None
        if (corners := element.find("polygon")) is not None and len(corners):
            polygons = [_numbers(_polygon_coordinates(corners)).reshape(-1, 2)]
        if element.find("bndbox") is not None:
            ends = _numbers(_children(element, "bndbox", _SIDES)).reshape(2, 2)
            box = np.concatenate([ends.min(axis=0) - self._first_pixel, ends.max(axis=0)])
            if (rotation := _cvat_rotation(element)) is not None and not polygons:
                polygons = [turned_box(box, float(rotation.text or 0))]
                box = bounds(polygons)
        if element.find("point") is not None:  # the person of the action task
            point = _numbers(_children(element, "point", ("x", "y"))) - self._first_pixel / 2
            keypoints = np.array([[*point, 1]])
        return Mark(element.findtext("name"), box, polygons, keypoints)

    def _write(self, element: Element, mark: Mark) -> None:
        if mark.box is not None:
            box = mark.box.copy()
            if self._is_whole:  # readers call int() on these, and reject an empty box
                box = box.round() + np.array([1, 1, 0, 0]) * self._first_pixel
                box[:2] = np.minimum(box[:2], box[2:] - 1).clip(self._first_pixel)
                box[2:] = np.maximum(box[2:], box[:2] + 1)
            for side, number in zip(_SIDES, box, strict=True):
                _set(element, f"bndbox/{side}", _text(number, self._is_whole))
        if (corners := element.find("polygon")) is not None and len(corners):
            indent, last = corners.text, corners[-1].tail
            corners[:] = [child for child in corners if not _is_coordinate(child)]
            for number, corner in enumerate(mark.polygons[0], 1):
                for axis, value in zip("xy", corner, strict=True):
                    child = ElementTree.SubElement(corners, f"{axis}{number}")
                    child.text, child.tail = _text(value, self._has_whole_polygons), indent
            corners[-1].tail = last
        if (point := element.find("point")) is not None and mark.keypoints is not None:
            if not mark.keypoints[0, 2]:
                element.remove(point)
            for axis, value in zip("xy", mark.keypoints[0, :2], strict=True):
                _set(point, axis, _text(value + self._first_pixel / 2, self._is_whole))
        if (rotation := _cvat_rotation(element)) is not None and float(rotation.text or 0):
            rotation.text = "0.0"


FORMAT = Format("Pascal VOC files", VocLabels)


def recognises(path: Path) -> bool:
    return bool(re.search(rb"<annotation[\s>]", read_bytes(path, 4096).replace(b"\0", b"")))


def stated_image(path: Path) -> str:
    """The name that the file gives for its image."""
    return (_parsed(path).findtext("filename") or "").strip()


def _parsed(path: Path) -> Element:
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    data = read_bytes(path)
    try:
        root = ElementTree.fromstring(data.lstrip(), parser)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path}: not XML in UTF-8, or cut short ({error})") from None
    if root.tag != "annotation":
        raise InputError(f"{path}: not a Pascal VOC file, which starts with <annotation>")
    return root


def _objects(root: Element) -> list[tuple[Element, Element]]:
    """Every object and every part of one, each with its parent."""
    tags = ("object", "part")
    return [(parent, child) for parent in root.iter() for child in parent if child.tag in tags]


def _coordinates(element: Element) -> list[Element]:
    """The elements that hold the coordinates of an object, without those of its parts."""
    shapes = (shape for tag in ("bndbox", "point", "polygon") for shape in element.findall(tag)[:1])
    return [child for shape in shapes for child in shape if _is_coordinate(child)]


def _is_coordinate(element: Element) -> bool:
    return isinstance(element.tag, str) and bool(_COORDINATE.fullmatch(element.tag))


def _check_all_are_known(root: Element, known: list[Element], path: Path) -> None:
    """Refuse an extension of the format, such as <robndbox>, rather than leave it unmoved."""
    moved = set(known)
    for parent in root.iter():
        has_places = {"x", "y"} <= set(parent.attrib)
        if has_places or any(_is_coordinate(child) and child not in moved for child in parent):
            advice = "leave these files out with --ignore '*.xml'"
            raise InputError(f"{path}: ptl cannot move its <{parent.tag}>; {advice}")


def _children(element: Element, shape: str, tags: tuple[str, ...]) -> list[Element]:
    by_tag = {child.tag: child for child in element.findall(f"{shape}[1]/*")}
    return [by_tag[tag] for tag in tags]


def _polygon_coordinates(corners: Element) -> list[Element]:
    """Roboflow's polygons have <x1>, <y1>, <x2> and so on."""
    by_tag = {child.tag: child for child in corners if _is_coordinate(child)}
    return [by_tag[f"{axis}{n}"] for n in range(1, max(len(by_tag) // 2, 3) + 1) for axis in "xy"]


def _numbers(elements: list[Element]) -> np.ndarray:
    return finite([float(element.text or "") for element in elements])


def _cvat_rotation(element: Element) -> Element | None:
    return element.find("attributes/attribute[name='rotation']/value")


def _shapes_within(mark: Mark, move: Move) -> list[np.ndarray]:
    """The outline of an object, or else its box, limited to the image that it was drawn on."""
    shapes = mark.polygons or ([] if mark.box is None else [box_corners(mark.box)])
    return [shape.clip(0, move.source) for shape in shapes]


def _text(number: float, is_whole: bool) -> str:
    return str(round(number) if is_whole else round(float(number), 3))


def _set(element: Element, path: str, value: object) -> None:
    """Change the text of an element, if the file has it."""
    if (found := element.find(path)) is not None:
        found.text = str(value)


def _rename(filename: Element | None, image: str) -> None:
    """Keep the folder in front of the name, and its lack of a suffix, as in ImageNet's files."""
    if filename is not None:
        folder, old = posixpath.split((filename.text or "").strip())
        new = posixpath.basename(image)
        filename.text = posixpath.join(folder, new if "." in old else posixpath.splitext(new)[0])
