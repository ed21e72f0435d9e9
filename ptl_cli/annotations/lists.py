"""Lists of images, such as YOLO's train.txt and the files in Pascal VOC's ImageSets.

A line has an image's path or stem, and may have more columns, such as a class or a mask.
"""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ptl_cli.annotations.index import ImageIndex
from ptl_cli.annotations.interface import LabelFile, read_bytes
from ptl_cli.annotations.naming import folder_of, grouped, label_name, splits_in, stem_of
from ptl_cli.errors import InputError
from ptl_cli.images.formats import FORMATS, is_image_name

_SUFFIXES = "|".join(map(re.escape, FORMATS))
_STARTS_WITH_PATH = re.compile(rf'(\s*"?)(.+?(?:{_SUFFIXES}))(?=$|[\s,;"])(.*)', re.IGNORECASE)
_STARTS_WITH_WORD = re.compile(r'(\s*"?)([^\s,;"]*)(.*)')
_LEADING_CELLS = re.compile(r'.*[,;\t]\s*"?')
_CELL = re.compile(r'[^\s,;"]+')
_NUMBER = re.compile(r"(?<![\w.])\d*\.?\d+(?![\w.])")
_JUDGED_LINES = 100


class _Line(NamedTuple):
    before: str
    name: str  # the image, as the list spells it
    after: str
    image: str | None = None
    folder_images: Sequence[str] = ()  # if it names a folder instead, as DAVIS's lines do


@dataclass(frozen=True)
class ImageList:
    name: str
    lines: list[_Line]
    header: list[str]  # the lines above a table's first image

    @property
    def images(self) -> list[str]:
        named = ([line.image] if line.image else line.folder_images for line in self.lines)
        return [image for images in named for image in images]

    @property
    def lost_lines(self) -> int:
        """How many lines name nothing in the set. They might lead a trainer to an original."""
        return sum(not (line.image or line.folder_images) for line in self.lines)

    @property
    def numbers_per_line(self) -> int:
        """The most numbers that follow an image's name, not counting flags that are 0 or 1."""
        rows = (_NUMBER.findall(f"{line.before} {line.after}") for line in self.lines if line.image)
        return max((sum(float(number) not in (0, 1) for number in row) for row in rows), default=0)

    def rewritten(
        self,
        outputs: Mapping[str, Sequence[str]],
        labels_of: Callable[[str], list[LabelFile]],
        is_for_yolo: bool,
    ) -> bytes:
        """The list with a line for each of the `outputs` of its images, and no other."""

        def path_to(spelled: str, old: str, new: str) -> str:
            path, folder = spelled.replace("\\", "/"), folder_of(self.name)
            is_inside = f"/{old}".endswith("/" + path.removeprefix("./").lstrip("/"))
            is_inside |= posixpath.normpath(posixpath.join(folder, path)) == old
            # Ultralytics counts a path from the list only if it starts with ./
            if is_inside and not (is_for_yolo and "/" in path):
                return spelled[: path.rfind("/") + 1] + posixpath.basename(new)
            return "./" + posixpath.relpath(new, folder or ".")

        def renamed(line: _Line, image: str, output: str) -> str:
            def cell(match: re.Match[str]) -> str:
                own = (one.name for one in labels_of(image) if _shared_ending(one.name, match[0]))
                label = max(own, key=lambda one: _shared_ending(one, match[0]), default=None)
                if label is None:
                    return match[0]
                return path_to(match[0], label, label_name(label, image, output))

            if is_image_name(line.name):
                name = path_to(line.name, image, output)
            else:
                name = line.name + stem_of(output).removeprefix(stem_of(image))
            return line.before + name + _CELL.sub(cell, line.after)

        rows = list(self.header)
        for line in self.lines:
            if line.image:
                rows += [renamed(line, line.image, one) for one in outputs.get(line.image, ())]
            elif line.folder_images:
                rows.append(line.before + line.name + line.after)
        return "".join(f"{row}\n" for row in rows).encode(errors="surrogateescape")


class ListReader:
    def __init__(self, root: Path, images: list[str], by_path: ImageIndex) -> None:
        self._root, self._images, self._by_path = root, images, by_path
        self._by_stem = ImageIndex(root, images, by_stem=True)

    def read(self, name: str, by_stem: bool) -> ImageList | None:
        """Read a list. Returns None for text whose lines do not name images of the set.

        Without `by_stem`, only lines with whole file names count.
        """
        # File names need not be UTF-8, and the system spells such bytes in the same way.
        text = read_bytes(self._root / name).decode("utf-8-sig", "surrogateescape")
        rows = [row for row in text.replace("\0", "").splitlines() if row.strip()]
        if not rows and splits_in(stem_of(name)):
            return ImageList(name, [], [])  # which data.yaml may still name
        first = list(map(self._split, rows[:_JUDGED_LINES]))
        paths = sum(is_image_name(line.name) for line in first)
        known = sum(self._index_for(line).has(line.name) for line in first) if by_stem else 0
        if not (is_in_image_sets(name) or 2 * max(known, paths) >= max(len(first), 1)):
            return None
        if "\0" in text:
            raise InputError(f"{self._root / name}: not text in UTF-8")
        lines = list(map(self._split, rows))
        for index in (self._by_path, self._by_stem):
            own = [number for number, line in enumerate(lines) if self._index_for(line) is index]
            places = index.locate([lines[number].name for number in own], name, is_list=True)
            for number, place in zip(own, places, strict=True):
                line = lines[number]
                folder_images = () if place else self._by_folder.get(line.name, ())
                lines[number] = _Line(*line[:3], place and place.image, folder_images)
        top = next(n for n, line in enumerate(lines) if is_image_name(line.name)) if paths else 0
        found = ImageList(name, lines[top:], rows[:top])
        return found if found.images or is_in_image_sets(name) else None

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        return grouped(self._images, lambda image: posixpath.basename(folder_of(image)))

    def _split(self, row: str) -> _Line:
        if match := _STARTS_WITH_PATH.fullmatch(row):
            before, name, after = match.groups()
            if not self._by_path.has(name) and (cells := _LEADING_CELLS.match(name)):
                return _Line(before + cells[0], name[cells.end() :], after)
            return _Line(before, name, after)
        for stem in (row.strip(), row.strip().rpartition(" ")[0].rstrip()):  # it may have spaces
            if " " in stem and self._by_stem.has(stem):
                return _Line(*row.partition(stem))
        return _Line(*_STARTS_WITH_WORD.findall(row)[0])

    def _index_for(self, line: _Line) -> ImageIndex:
        return self._by_path if is_image_name(line.name) else self._by_stem


def is_in_image_sets(name: str) -> bool:
    return "imagesets" in name.lower().split("/")


def _shared_ending(label: str, cell: str) -> int:
    """How many parts two paths have in common at their ends."""
    parts = [path.replace("\\", "/").split("/")[::-1] for path in (label, cell)]
    return len(posixpath.commonprefix(parts))
