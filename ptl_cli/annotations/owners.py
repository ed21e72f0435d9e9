"""Which image each mask and each YOLO file belongs to."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeVar

from ptl_cli.annotations.masks import looks_like_mask
from ptl_cli.annotations.naming import (
    FOR_DEPTH,
    MAY_BE_FOR_LABELS,
    SURELY_FOR_LABELS,
    core_of,
    folder_core,
    label_words,
    of_other_splits,
    stem_of,
    words,
)
from ptl_cli.errors import InputError

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
_PLAINLY_A_MASK = re.compile(
    rf"(.*/)?((masks|labels|annotations|segmentation\w*|{FOR_DEPTH})/.*"
    r"|[^/]*[-_.](mask|depth))\.(png|gif|bmp|tiff?)",
    re.IGNORECASE,
)


class _Kind(NamedTuple):
    """Files of one kind are all masks, or none is."""

    folder: str
    label_words: tuple[str, ...]
    suffix: str

    @property
    def is_depth(self) -> bool:
        return all(re.fullmatch(FOR_DEPTH, word) for word in self.label_words)


def owners_of_masks(root: Path, images: list[str]) -> dict[str, str | None]:
    """For those of the `images` that are masks. A name alone may mislead, as a class's would."""
    marked = (name for name in images if MAY_BE_FOR_LABELS.search(name.lower()))
    kinds = {kind: names for kind, names in _grouped(marked, _kind).items() if kind.label_words}
    flat = (names for names in kinds.values() if looks_like_mask(root / names[0]))
    by_pixels = set(chain(*flat))
    by_name = set(filter(_PLAINLY_A_MASK.fullmatch, chain(*kinds.values())))
    if len(by_pixels | by_name) == len(images):  # with no photos, the depth maps are the images
        depths = {name for kind, names in kinds.items() if kind.is_depth for name in names}
        by_pixels, by_name = by_pixels - depths, by_name - depths
    if not (photos := [name for name in images if name not in by_pixels and name not in by_name]):
        return {}
    search = _Search(root, photos if by_pixels or by_name else [])
    owners = {name: search.owner(name) for name in sorted(by_pixels | by_name)}
    strays = {name for name in by_pixels if any(map(SURELY_FOR_LABELS.fullmatch, words(name)))}
    return {name: owner for name, owner in owners.items() if owner or name in strays}


def owners_of_texts(root: Path, texts: list[str], images: list[str]) -> dict[str, str]:
    """By text. They have their images' very stems."""
    by_stem = _grouped(images if texts else [], lambda name: (_folder(name), stem_of(name)))
    found = {name: by_stem.get((_folder(name), stem_of(name))) for name in texts}
    return {name: _nearest(root, name, owners) for name, owners in found.items() if owners}


class _Search:
    def __init__(self, root: Path, photos: list[str]) -> None:
        self._root, self._by_core = root, _grouped(photos, core_of)
        self._by_stem = _grouped(self._by_core, lambda core: core.stem)
        self._by_folder = _grouped(photos, _folder)

    def owner(self, mask: str) -> str | None:
        core = core_of(mask)
        if owners := self._by_core.get(core):
            return _nearest(self._root, mask, owners)
        # A folder for each image, with all its objects' masks.
        near = self._by_folder.get(core.folder, [])
        if len(near) == 1 and stem_of(near[0]) in mask.split("/"):
            return near[0]
        namesakes = self._by_stem.get(core.stem, [])
        others = [one for one in namesakes if not of_other_splits(one.folder, core.folder)]
        shared = [len(set(one.folder) & set(core.folder)) for one in others]
        if shared and shared.count(max(shared)) == 1:
            return _nearest(self._root, mask, self._by_core[others[shared.index(max(shared))]])
        return None


def _nearest(root: Path, label: str, images: list[str]) -> str:
    def nearness(image: str) -> tuple[bool, int]:
        stem = stem_of(image)
        is_beside = posixpath.dirname(image) == posixpath.dirname(label)
        return is_beside, len(stem) * (stem in stem_of(label))

    owner, *rivals = sorted(images, key=nearness, reverse=True)
    if rivals and nearness(rivals[0]) == nearness(owner):
        raise InputError(f"{root / label} could label {owner} or {rivals[0]}; rename one of those")
    return owner


def _kind(name: str) -> _Kind:
    folder, suffix = posixpath.dirname(name), posixpath.splitext(name)[1]
    return _Kind(folder, label_words(folder) + label_words(stem_of(name)), suffix)


def _folder(name: str) -> tuple[str, ...]:
    return folder_core(posixpath.dirname(name))


def _grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
