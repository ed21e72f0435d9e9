"""Which files in a folder are labels, and of which image. Names are relative, with slashes."""

import logging
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from unicodedata import normalize

from ptl_cli.datasets.annotations import coco, yolo
from ptl_cli.datasets.annotations.coco_names import ImageIndex
from ptl_cli.errors import InputError
from ptl_cli.images.formats import is_image_name

_IMAGE_WORDS = re.compile(r"(jpeg|png)?(images?|imgs?|photos?)")
_LABEL_WORDS = re.compile(
    r"masks?|labels?|annot(ations?)?|anns?|gt|ground|truth|groundtruth|trimaps?"
    r"|seg|segmentations?|segmentation(class|object)(aug)?"
)
_SPLIT_WORDS = re.compile(r"(train|val|test)\w*")
_MASK_ENDING = re.compile(r"[-_.](mask|label|gt|seg|segmentation)s?$", re.IGNORECASE)
_CLASS_LIST = re.compile(r"(.*/)?((classes|labels)\.txt|.*\.(names|labels))", re.IGNORECASE)
_log = logging.getLogger(__name__)


@dataclass
class Layout:
    images: list[str]
    texts: dict[str, str] = field(default_factory=dict)  # by image
    masks: dict[str, list[str]] = field(default_factory=dict)
    cocos: dict[str, coco.Coco] = field(default_factory=dict)  # by their own names
    carried: dict[str, bytes] = field(default_factory=dict)  # what names the classes
    keypoints: yolo.KeypointShape = None
    left_out: list[str] = field(default_factory=list)
    named_like_masks: list[str] = field(default_factory=list)  # of the images

    def own_labels(self, image: str) -> list[str]:
        text = [self.texts[image]] if image in self.texts else []
        return text + self.masks.get(image, [])

    def shared_labels(self, image: str) -> list[str]:
        cocos = [name for name, one in self.cocos.items() if image in one.entries]
        return [*cocos, *(self.carried if image in self.texts else ())]


def find_layout(root: Path, names: Iterable[str]) -> Layout:
    layout, others = Layout([]), list[str]()
    for name in names:
        (layout.images if is_image_name(name) else others).append(name)
    _take_masks(layout, root)
    others = _take_texts(layout, others, root)
    index = None
    for name in others:
        path, suffix = root / name, posixpath.splitext(name)[1].lower()
        if suffix == ".json" and (document := coco.read_document(path)):
            index = index or ImageIndex(layout.images)
            entries = index.entries(document["images"], name, path)
            if absent := len(document["images"]) - sum(map(len, entries.values())):
                _log.info("Leaving out %s entries of %s, whose images are not here", absent, path)
            layout.cocos[name] = coco.Coco(path, document, entries)
        elif (
            layout.texts and suffix in (".yaml", ".yml") and (table := yolo.read_description(path))
        ):
            layout.carried[name] = yolo.relocated(table, path.parent)
            layout.keypoints = yolo.keypoint_shape(table, path) or layout.keypoints
        elif layout.texts and _CLASS_LIST.fullmatch(name):
            layout.carried[name] = path.read_bytes()
        else:
            layout.left_out.append(name)
    return layout


def names_labels(folder: str) -> bool:
    return _role(folder)[1]


def _take_masks(layout: Layout, root: Path) -> None:
    if not (marked := {name for name in layout.images if _is_marked(name)}):
        return
    photos = [name for name in layout.images if name not in marked]
    by_key, by_stem = _grouped(photos, _key), _grouped(photos, _stem)
    for name in sorted(marked):
        folder, stem = _key(name)
        bare = _MASK_ENDING.sub("", stem)
        owners = by_key.get((folder, stem)) or by_key.get((folder, bare))
        if not owners and bare != stem and len(by_stem.get(bare, ())) == 1:
            owners = by_stem[bare]
        if owners:
            layout.masks.setdefault(_only_owner(name, owners, root), []).append(name)
    masks = {name for names in layout.masks.values() for name in names}
    folders = {posixpath.dirname(name) for name in masks}
    strays = {name for name in marked - masks if posixpath.dirname(name) in folders}
    layout.left_out += sorted(strays)
    layout.images = [name for name in layout.images if name not in masks and name not in strays]
    layout.named_like_masks = sorted(marked - masks - strays)


def _take_texts(layout: Layout, others: list[str], root: Path) -> list[str]:
    """Returns the rest."""
    texts = [name for name in others if name.lower().endswith(".txt")]
    by_key = _grouped(layout.images if texts else [], _key)
    for name in texts:
        if owners := by_key.get(_key(name)):
            owner = _only_owner(name, owners, root)
            if layout.texts.setdefault(owner, name) != name:
                both = f"{root / layout.texts[owner]} and {name}"
                raise InputError(f"{both} are both labels of {owner}; move one away")
    taken = set(layout.texts.values())
    return [name for name in others if name not in taken]


def _only_owner(label: str, images: list[str], root: Path) -> str:
    beside = [name for name in images if posixpath.dirname(name) == posixpath.dirname(label)]
    owner, *rivals = beside or images
    if rivals:
        raise InputError(f"{root / label} could label {owner} or {rivals[0]}; rename one of those")
    return owner


def _grouped(names: Sequence[str], key: Callable[[str], object]) -> dict[object, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return groups


def _is_marked(name: str) -> bool:
    return names_labels(posixpath.dirname(name)) or _MASK_ENDING.search(_stem(name)) is not None


def _key(name: str) -> tuple[str, str]:
    """The same for images/train/a.jpg, labels/train/a.txt and train_masks/a.png."""
    return _role(posixpath.dirname(name))[0], _stem(name)


def _stem(name: str) -> str:
    return normalize("NFC", name.rpartition("/")[2].rpartition(".")[0])


@lru_cache(maxsize=1024)
def _role(folder: str) -> tuple[str, bool]:
    """The folder without what says which kind of file it holds, and whether that is labels."""
    rest, holds_labels = [], False
    for part in filter(None, folder.split("/")):
        words = re.split(r"[-_. ]+", part.lower())
        plain = [one for one in words if not _LABEL_WORDS.fullmatch(one)]
        others = [one for one in plain if not _IMAGE_WORDS.fullmatch(one)]
        if others != words and all(map(_SPLIT_WORDS.fullmatch, others)):
            rest += others
            holds_labels |= plain != words
        else:  # such as a class face_mask
            rest.append(part.lower() if _SPLIT_WORDS.fullmatch(part.lower()) else part)
    return "/".join(rest), holds_labels
