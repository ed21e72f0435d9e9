"""Deciding which images of a folder are masks.

The user can say so. Otherwise, files are taken for masks only if their names and a sample of their
pixels agree on it. Where the two leave a doubt, the job is refused.
"""

import re
from collections.abc import Callable
from pathlib import Path
from shlex import quote
from typing import NamedTuple

import numpy as np

from ptl_cli.annotations import masks
from ptl_cli.annotations.naming import (
    DEPTH_WORD,
    MAY_HAVE_LABEL_WORD,
    SURE_LABEL_WORD,
    Item,
    distinctive_words,
    folder_of,
    grouped,
    label_words,
    sample_of,
    stem_of,
    suffix_of,
    words,
)
from ptl_cli.annotations.owners import Match, Owners
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.images.picture import with_channels
from ptl_cli.images.read import read_pages

_SAMPLE = 7  # files of each kind
_MOST_KINDS = 32  # that are looked at among images whose names do not suggest masks
_JPEG_ERROR = 0.03  # of white, on average, in a drawing at a low quality
# Such files need not look like masks, since depth maps and soft mattes do not.
_PLAINLY_A_MASK = re.compile(
    rf"(.*/)?((masks|labels|annotations|segmentation\w*|{DEPTH_WORD.pattern})/.*"
    r"|[^/]*[-_.](mask|depth))\.(png|gif|bmp|tiff?|npy)",
    re.IGNORECASE,
)
_ROLE = re.compile(r"^(img|image|input|target)[-_ ]?|[-_](img|image|input|rgb|sat)$")
_LAST_WORD = re.compile(r"[-_. ][^\W\d_]+$")


class _Kind(NamedTuple):
    """Files with the same label words and suffix are all masks, or none is."""

    folder_words: tuple[str, ...]
    stem_words: tuple[str, ...]
    suffix: str

    @classmethod
    def of(cls, name: str) -> "_Kind":
        stem = re.sub(r"\d+", "0", stem_of(name))  # so that numbered files share a cache entry
        return cls(label_words(folder_of(name)), label_words(stem), suffix_of(name))

    @property
    def words(self) -> tuple[str, ...]:
        return self.folder_words + self.stem_words

    @property
    def words_besides_depth(self) -> int:
        return sum(not DEPTH_WORD.fullmatch(word) for word in self.words)


class _Look(NamedTuple):
    """What a file's pixels are like."""

    size: Size
    is_like_mask: bool
    is_colour: bool


class MaskSearch:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._looks: dict[str, _Look | None] = {}

    def guess(self, undeclared: list[str], declared_photos: list[str]) -> list[list[str]]:
        """The groups of `undeclared` images and arrays that are plainly masks."""
        marked = (name for name in undeclared if MAY_HAVE_LABEL_WORD.search(name.lower()))
        suspects = {
            kind: names
            for kind, names in grouped(marked, _Kind.of).items()
            if kind.words and (self._look_like_masks(names) or _are_plainly_named(names))
        }
        if not suspects:
            return []
        suspected = {name for names in suspects.values() for name in names}
        others = [name for name in undeclared if name not in suspected]
        photos = declared_photos + [name for name in others if not masks.is_array_name(name)]
        if not photos:
            # Then the files that are named least like labels, such as depth maps, are the images.
            fewest = min(kind.words_besides_depth for kind in suspects)
            least = [kind for kind in suspects if kind.words_besides_depth == fewest]
            photos = [name for kind in least for name in suspects.pop(kind)]
        owners = Owners(photos)
        return [
            names
            for kind, names in suspects.items()
            if self._are_masks(kind, names, owners.finder(names, are_masks=True), photos)
        ]

    def refuse_unnamed_masks(self, undeclared: list[str], photos: list[str]) -> None:
        """Refuse files that look like masks and are named after photos, as in targets/a.png."""
        by_stem = grouped(photos, lambda name: _ROLE.sub("", stem_of(name)))

        def namesakes(name: str) -> list[str]:
            stem = _ROLE.sub("", stem_of(name))
            is_alone = by_stem.get(stem, [name]) == [name]
            return by_stem.get(_LAST_WORD.sub("", stem) if is_alone else stem, [])

        def kind(name: str) -> tuple[str, ...]:
            return folder_of(name), suffix_of(name), *_LAST_WORD.findall(stem_of(name))

        def photo_of(name: str) -> str | None:
            others = (one for one in sample_of(namesakes(name), 256) if kind(one) != kind(name))
            parts = set(name.split("/"))
            nearest = sorted(others, key=lambda one: -len(parts.intersection(one.split("/"))))
            return next((one for one in nearest[:3] if self._could_be_mask(name, one)), None)

        named = (name for name in undeclared if namesakes(name) not in ([], [name]))
        for names in sample_of(list(grouped(named, kind).values()), _MOST_KINDS):
            if _most(sample := sample_of(names, 3), photo_of):
                name = next(filter(photo_of, sample))
                doubt = "could be the masks of the images that they are named after"
                raise self._refusal(name, photo_of(name) or "", doubt)

    def _could_be_mask(self, name: str, photo: str) -> bool:
        """Whether the names alone suggest it, as for soft masks in gt/, or else the pixels do."""
        is_named_so = _has_mask_word(name) and not _has_mask_word(photo)
        is_named_so &= not distinctive_words(folder_of(photo))  # which would make it a class
        if not (look := self._look(name)) or not (is_named_so or look.is_like_mask):
            return False
        if not (other := self._look(photo)) or other.size != look.size:
            return False
        return is_named_so or not (other.is_like_mask or self._are_one_picture(name, photo))

    def _are_masks(
        self, kind: _Kind, names: list[str], find: Callable[[str], Match], photos: list[str]
    ) -> bool:
        """Judge files that are named like labels. Raises an error if the signs disagree."""
        pairs = [(name, match) for name in sample_of(names, 64) if (match := find(name)).images]
        if not pairs:  # masks of no image, unless they are a class of drawings among others
            is_sure = any(map(SURE_LABEL_WORD.fullmatch, kind.words))
            return is_sure and self._look_like_masks(names) and not self._look_like_masks(photos)
        owners = [match.images[0] for _, match in pairs]
        is_plain = _most([match.is_plain for _, match in pairs], bool)
        if self._look_like_masks(names):
            if is_plain or not self._look_like_masks(owners):
                return True
        elif not kind.words_besides_depth:  # depth maps, which may look like anything
            return True
        elif self._are_colour(names):  # photos, such as those of a class that is named `labels`
            if not is_plain or "labels" not in kind.folder_words:
                return is_plain
        elif is_plain or self._are_colour(owners):  # soft masks, in grey
            return True
        raise self._refusal(pairs[0][0], owners[0], "could be masks, or images of their own")

    def _look_like_masks(self, names: list[str]) -> bool:
        looks = filter(None, map(self._look, sample_of(names, _SAMPLE)))
        return _most([look.is_like_mask for look in looks], bool)

    def _are_colour(self, names: list[str]) -> bool:
        looks = filter(None, map(self._look, sample_of(names, _SAMPLE)))
        return _most([look.is_colour for look in looks], bool)

    def _are_one_picture(self, *names: str) -> bool:
        """Whether two files of one size show the same, as a drawing does as a PNG and a JPEG."""
        if any(map(masks.is_array_name, names)):
            return False
        pictures = (read_pages(self._root / name)[0].shown() for name in names)
        first, second = (with_channels(picture, 1) for picture in pictures)
        return bool(abs(first - second).mean() < _JPEG_ERROR)

    def _look(self, name: str) -> _Look | None:
        """None if the file cannot be read. The job will report that."""
        if name not in self._looks:
            try:
                pixels = masks.read_mask(self._root / name)[0].pixels
            except InputError:
                self._looks[name] = None
            else:
                is_colour = bool(np.ptp(pixels[::8, ::8, :3].astype(float), axis=2).any())
                is_colour &= pixels.shape[2] >= 3
                is_like_mask = masks.looks_like_mask(pixels, name)
                self._looks[name] = _Look(Size.of(pixels), is_like_mask, is_colour)
        return self._looks[name]

    def _refusal(self, name: str, photo: str, doubt: str) -> InputError:
        pattern = quote(_pattern_for(name, photo))
        advice = f"give --masks {pattern} to move them with those images"
        advice += f", or --photos {pattern} or --no-labels to give them poses of their own"
        return InputError(f"files such as {self._root / name} {doubt}; {advice}")


def _has_mask_word(name: str) -> bool:
    return any(SURE_LABEL_WORD.fullmatch(word) or word.startswith("target") for word in words(name))


def _are_plainly_named(names: list[str]) -> bool:
    return _most(sample_of(names, _SAMPLE), _PLAINLY_A_MASK.fullmatch)


def _most(items: list[Item], test: Callable[[Item], object]) -> bool:
    """Whether at least half of the items pass the test. It stops as soon as that is known."""
    votes = [0, 0]
    for item in items:
        votes[bool(test(item))] += 1
        if 2 * votes[True] >= len(items) or 2 * votes[False] > len(items):
            break
    return bool(items) and 2 * votes[True] >= len(items)


def _pattern_for(name: str, photo: str) -> str:
    """A value for --masks that selects files like `name`, and not its `photo`."""
    for folder in folder_of(name).split("/"):
        if folder and folder not in photo.split("/"):
            return folder
    return "*" + "".join(_LAST_WORD.findall(stem_of(name))) + name[name.rfind(".") :]
