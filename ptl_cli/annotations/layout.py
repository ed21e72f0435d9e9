"""Which files in a folder are images, and which their labels. Names are relative, with slashes."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

from ptl_cli.annotations import coco, descriptions
from ptl_cli.annotations.index import ImageIndex
from ptl_cli.annotations.naming import of_other_splits, words
from ptl_cli.annotations.owners import owners_of_masks, owners_of_texts
from ptl_cli.annotations.yolo import KeypointShape
from ptl_cli.errors import InputError
from ptl_cli.images.formats import is_image_name

_CLASS_LIST = re.compile(r"(.*/)?((classes|labels|labelmap)\.txt|.*\.(names|labels|data))", re.I)


@dataclass
class Layout:
    images: list[str]
    texts: dict[str, str] = field(default_factory=dict)  # by image
    masks: dict[str, list[str]] = field(default_factory=dict)
    cocos: dict[str, coco.Coco] = field(default_factory=dict)  # by their own names
    carried: dict[str, bytes] = field(default_factory=dict)  # what lists the classes or the images
    keypoints: KeypointShape = None
    left_out: list[str] = field(default_factory=list)

    @property
    def has_labels(self) -> bool:
        return bool(self.texts or self.masks or self.cocos)

    def own_labels(self, image: str) -> list[str]:
        text = [self.texts[image]] if image in self.texts else []
        return text + self.masks.get(image, [])

    def cocos_of(self, image: str) -> list[str]:
        return [name for name, one in self.cocos.items() if image in one.entries]


def without_labels(names: Iterable[str]) -> Layout:
    layout = Layout([])
    for name in names:
        (layout.images if is_image_name(name) else layout.left_out).append(name)
    return layout


def find_layout(root: Path, names: Iterable[str], copies: int = 1) -> Layout:
    layout = without_labels(names)
    _take_masks(layout, root)
    _take_texts(layout, root)
    index = ImageIndex(layout.images)
    _take_cocos(layout, root, index)
    for name in layout.left_out if layout.has_labels else ():
        if (data := _carried(layout, root, name, index, copies)) is not None:
            layout.carried[name] = data
    if layout.texts and not layout.keypoints:
        layout.keypoints = descriptions.nearby_keypoint_shape(root)
    taken = layout.cocos | layout.carried
    layout.left_out = [name for name in layout.left_out if name not in taken]
    return layout


def _take_masks(layout: Layout, root: Path) -> None:
    owners = owners_of_masks(root, layout.images)
    layout.images = [name for name in layout.images if name not in owners]
    for mask, owner in owners.items():
        (layout.masks.setdefault(owner, []) if owner else layout.left_out).append(mask)


def _take_texts(layout: Layout, root: Path) -> None:
    texts = [name for name in layout.left_out if name.lower().endswith(".txt")]
    owners = owners_of_texts(root, texts, layout.images)
    layout.left_out = [name for name in layout.left_out if name not in owners]
    for text, owner in owners.items():
        if (first := layout.texts.setdefault(owner, text)) != text:
            raise InputError(f"{root / first} and {text} both label {owner}; move one away")


def _take_cocos(layout: Layout, root: Path, index: ImageIndex) -> None:
    for name in layout.left_out:
        if name.lower().endswith(".json") and (document := coco.read_document(root / name)):
            entries = index.entries(document["images"], name, root / name)
            layout.cocos[name] = coco.Coco(root / name, document, entries)
    for first, second in combinations(layout.cocos, 2):
        if of_other_splits(words(first), words(second)):
            layout.cocos[first].check_agrees(layout.cocos[second])


def _carried(layout: Layout, root: Path, name: str, index: ImageIndex, copies: int) -> bytes | None:
    """What the output needs of a file that holds no places in an image."""
    path, suffix = root / name, posixpath.splitext(name)[1].lower()
    if _CLASS_LIST.fullmatch(name):
        return path.read_bytes()
    if suffix == ".txt":
        return descriptions.relisted(root, name, index, copies)
    if suffix in (".yaml", ".yml") and (description := descriptions.read_description(path)):
        layout.keypoints = descriptions.keypoint_shape(description, path) or layout.keypoints
        return descriptions.relocated(description, path, root)
    return None
