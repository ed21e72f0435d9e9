"""Deciding which images of a folder are masks.

The user can say so. Otherwise, files are taken for masks only if their names and a sample of their
pixels agree on it. Where the two leave a doubt, the job is refused.
"""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ptl_cli.annotations import masks, naming
from ptl_cli.annotations.naming import distinctive_words, folder_of, grouped, sample_of, stem_of
from ptl_cli.annotations.options import pattern_for
from ptl_cli.annotations.owners import Owners
from ptl_cli.errors import InputError
from ptl_cli.images.picture import with_channels
from ptl_cli.images.read import read_pages

_SAMPLE = 7  # files of each kind
_MOST_KINDS = 32  # that are looked at among images whose names do not suggest masks
_JPEG_ERROR = 0.03  # of white, on average, in a drawing at a low quality
# Such files need not look like masks, since depth maps and soft mattes do not.
_USUAL_NAME = re.compile(
    r"(.*/)?((masks|labels|annotations|segmentation\w*|depths?|disparity)/.*"
    r"|[^/]*[-_.](mask|depth))\.(png|gif|bmp|tiff?|npy)",
    re.IGNORECASE,
)
_SUGGESTS_MASK = re.compile(rf"{naming.SURE_LABEL_WORD.pattern}|(target|alpha|matte)s?")
_ROLE_IN_STEM = re.compile(r"^(img|image|input|target)[-_ ]?|[-_](img|image|input|rgb|sat)$")


class _Pixels(NamedTuple):
    """What a file's pixels are like. The defaults stand for a file that cannot be read."""

    shape: tuple[int, ...] = ()
    are_like_mask: bool = False
    are_colour: bool = False


class MaskSearch:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._pixels = cache(lambda name: _read_pixels(root / name))

    def guess(self, undeclared: list[str], declared_photos: list[str]) -> list[list[str]]:
        """The groups of `undeclared` images and arrays that are plainly masks.

        Files with the same label words and suffix are all masks, or none is.
        """
        marked = (name for name in undeclared if naming.MAY_HAVE_LABEL_WORD.search(name.lower()))
        suspects = {
            kind: names
            for kind, names in grouped(marked, _label_words_and_suffix).items()
            if kind[0] and (self._look_like_masks(names) or _most(names, _USUAL_NAME.fullmatch))
        }
        not_photos = set(filter(masks.is_array_name, undeclared)).union(*suspects.values())
        photos = declared_photos + [name for name in undeclared if name not in not_photos]
        if not photos and suspects:
            # Then the files that are named least like labels, such as depth maps, are the images.
            ranked = grouped(suspects, lambda kind: len(_besides_depth(kind[0])))
            photos = [name for kind in ranked[min(ranked)] for name in suspects.pop(kind)]
        owners = Owners(photos)
        return [
            names
            for (words, _), names in suspects.items()
            if self._are_masks(words, owners.of(sample_of(names, 64), loosely=True), photos)
        ]

    def refuse_unnamed_masks(self, undeclared: list[str], photos: list[str]) -> None:
        """Refuse files that could be masks and are named after photos, as in targets/a.png."""
        by_stem = grouped(photos, lambda name: _ROLE_IN_STEM.sub("", stem_of(name)))

        def namesakes(name: str) -> list[str]:
            stem = _ROLE_IN_STEM.sub("", stem_of(name))
            is_alone = by_stem.get(stem, [name]) == [name]
            return by_stem.get(stem.removesuffix(naming.last_word(name)) if is_alone else stem, [])

        def kind(name: str) -> tuple[str, ...]:
            return folder_of(name), naming.last_word(name), naming.suffix_of(name)

        def photo_of(name: str) -> str | None:
            others = (one for one in sample_of(namesakes(name), 256) if kind(one) != kind(name))
            parts = set(name.split("/"))
            nearest = sorted(others, key=lambda one: -len(parts.intersection(one.split("/"))))
            return next((one for one in nearest[:3] if self._could_be_mask(name, one)), None)

        named = (name for name in undeclared if namesakes(name) not in ([], [name]))
        for names in sample_of(list(grouped(named, kind).values()), _MOST_KINDS):
            if _most(sample := sample_of(names, 3), photo_of):
                name = next(filter(photo_of, sample))
                raise self._refusal(name, photo_of(name) or "")

    def _could_be_mask(self, name: str, photo: str) -> bool:
        """Whether the names alone suggest it, as for soft masks in gt/, or else the pixels do."""
        own, other = (any(map(_SUGGESTS_MASK.fullmatch, naming.words(n))) for n in (name, photo))
        is_named_so = own and not other and not distinctive_words(folder_of(photo))
        if not (is_named_so or self._pixels(name).are_like_mask):
            return False
        if self._pixels(name).shape != self._pixels(photo).shape:
            return False
        return is_named_so or not (self._pixels(photo).are_like_mask or self._agree(name, photo))

    def _are_masks(
        self, words: tuple[str, ...], sample: dict[str, list[str]], photos: list[str]
    ) -> bool:
        """Judge a `sample` of files with label `words`, each given with the photos it matches."""
        names, pairs = list(sample), [(name, found[0]) for name, found in sample.items() if found]
        if not pairs:  # masks of no image, unless they are a class of drawings among others
            is_sure = any(map(naming.SURE_LABEL_WORD.fullmatch, words))
            return is_sure and self._look_like_masks(names) and not self._look_like_masks(photos)
        owners = [photo for _, photo in pairs]
        # Beside `cats`, a folder named `labels` may be another class. Beside `images`, it is not.
        may_be_class = not _most(pairs, lambda pair: _are_named_alike(*pair))
        is_among_classes = may_be_class and _most(pairs, lambda pair: len(sample[pair[0]]) > 1)
        is_named_labels = "labels" in words  # a likelier class than `masks` or `annotations`
        if self._look_like_masks(names):
            if not (is_among_classes or (may_be_class and self._look_like_masks(owners))):
                return True
        elif not _besides_depth(words):  # depth maps may look like anything
            return True
        elif may_be_class:
            if self._are_colour(names) or (is_among_classes and is_named_labels):
                return False
            if self._are_colour(owners) and not is_named_labels:  # soft masks, in grey
                return True
        elif not (self._are_colour(names) and is_named_labels):
            return True
        raise self._refusal(*pairs[0])

    def _look_like_masks(self, names: list[str]) -> bool:
        return _most(names, lambda name: self._pixels(name).are_like_mask)

    def _are_colour(self, names: list[str]) -> bool:
        return _most(names, lambda name: self._pixels(name).are_colour)

    def _agree(self, *names: str) -> bool:
        """Whether two files of one size show the same, as a drawing does as a PNG and a JPEG."""
        if any(map(masks.is_array_name, names)):
            return False
        first, second = (with_channels(read_pages(self._root / n)[0].shown(), 1) for n in names)
        return bool(abs(first - second).mean() < _JPEG_ERROR)

    def _refusal(self, name: str, photo: str) -> InputError:
        pattern = pattern_for(name, [photo])
        return InputError(
            f"files such as {self._root / name} could be masks, or images of their own; give "
            f"--masks {pattern} to move them with images such as {photo}, "
            f"or --photos {pattern} or --no-labels to give them poses of their own"
        )


def _read_pixels(path: Path) -> _Pixels:
    try:
        pixels = masks.read_mask(path)[0].pixels
    except InputError:  # which the job will report
        return _Pixels()
    are_colour = pixels.shape[2] >= 3 and np.ptp(pixels[::8, ::8, :3].astype(float), axis=2).any()
    return _Pixels(pixels.shape[:2], masks.looks_like_mask(pixels, path.name), bool(are_colour))


def _label_words_and_suffix(name: str) -> tuple[tuple[str, ...], str]:
    numberless = re.sub(r"\d+", "0", name)  # so that numbered files share an entry in the cache
    return naming.label_words(numberless), naming.suffix_of(name)


def _besides_depth(words: tuple[str, ...]) -> list[str]:
    return [word for word in words if not naming.DEPTH_WORD.fullmatch(word)]


def _are_named_alike(mask: str, photo: str) -> bool:
    """Whether their folders differ only in words such as `images` and `labels`."""
    return distinctive_words(folder_of(mask)) == distinctive_words(folder_of(photo))


def _most(items: list[naming.Item], test: Callable[[naming.Item], object]) -> bool:
    """Whether at least half of a sample pass the test. It stops as soon as that is known."""
    sample, votes = sample_of(items, _SAMPLE), [0, 0]
    for item in sample:
        votes[bool(test(item))] += 1
        if 2 * votes[True] >= len(sample) or 2 * votes[False] > len(sample):
            break
    return votes[True] > 0 and 2 * votes[True] >= len(sample)
