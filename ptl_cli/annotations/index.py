"""Finding the images that a COCO file or a list names.

Such names may start from any folder, even one on another machine, so they are matched by their
ends. One file's names all start from the same folder, which settles the choice between namesakes.
"""

import posixpath
from collections import Counter, defaultdict
from functools import cached_property
from pathlib import Path
from shlex import quote
from typing import NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

from ptl_cli.annotations.naming import folder_of, grouped, sample_of, stem_of, words
from ptl_cli.datasets.dataset import split_named
from ptl_cli.errors import InputError

ByStart = dict[str, list[str]]  # the images that a path fits, by the folder it would start from
_SAMPLE = 64  # paths of a file that choose its starting folder


class Place(NamedTuple):
    image: str
    relative_name: str  # from the folder that the file's names start from


class ImageIndex:
    """An index of the `images` in `root`. With `by_stem`, it looks up names without a suffix."""

    def __init__(self, root: Path, images: list[str], by_stem: bool = False) -> None:
        self._root, self._images, self._by_stem = root, images, by_stem
        self._starts: dict[str, ByStart] = {}

    def has(self, path: str) -> bool:
        return _parts(path)[-1] in self._by_ending

    def locate(self, paths: list[str], file: str, is_list: bool = False) -> list[Place | None]:
        """The image for each of the `paths` in `file`, or None where there is none.

        If some paths fit several images, all must start from one folder, or else a split whose
        image is missing would take another's. Only a list may start from several folders.
        """
        lengths, choices = zip(*map(self._longest_match, paths), strict=True) if paths else ((), ())
        is_ambiguous = any(len(by_start) > 1 for by_start in choices)
        start = self._starting_folder(list(filter(None, choices)), file, is_ambiguous)
        found, longest = [], Counter[str | None]()
        for path, length, by_start in zip(paths, lengths, choices, strict=True):
            is_only_choice = len(by_start) == 1 and (is_list or not is_ambiguous)
            images = next(iter(by_start.values())) if is_only_choice else by_start.get(start, [])
            # Of names that differ only in case, the exact one wins.
            image = max(images, key=lambda one: path.endswith(one.split("/")[-1]), default=None)
            longest[image] = max(longest[image], length)
            found.append(image)
        # If clip7/1.jpg is missing, it must not take clip8/1.jpg from the entry that names that.
        return [
            Place(image, _relative(image, start)) if image and length == longest[image] else None
            for image, length in zip(found, lengths, strict=True)
        ]

    def _starting_folder(self, choices: list[ByStart], file: str, must_be_sure: bool) -> str:
        """Splits often number their images alike, so a folder that is named like the file wins."""
        folder, sample = folder_of(file), sample_of(choices, _SAMPLE)
        named_alike = self._folders_named.get(stem_of(file), [])
        beside = [f"{folder}/images"] if folder else []
        for obvious in (folder, *(named_alike if len(named_alike) == 1 else []), *beside):
            if all(obvious in by_start for by_start in sample):
                return obvious
        votes = Counter(start for by_start in sample for start in by_start)
        own, most = _words(posixpath.splitext(file)[0]), max(votes.values())
        likely = (start for start, count in votes.items() if 2 * count >= most)
        ranks = grouped(likely, lambda one: (one == folder, len(_words(one) & own), votes[one]))
        best, *rivals = ranks[max(ranks)]
        if rivals and must_be_sure:
            doubt = f"its images could be those in {best or '.'} or in {rivals[0] or '.'}"
            advice = f"move it into the right folder, or leave it out with --ignore {quote(file)}"
            raise InputError(f"{self._root / file}: {doubt}; {advice}")
        return best

    def _longest_match(self, path: str) -> tuple[int, ByStart]:
        """The length of the longest ending that images share with `path`, and those images."""
        parts = _parts(path)
        for first in range(len(parts)):
            if (ending := "/".join(parts[first:])) in self._by_ending:
                return len(parts) - first, self._by_start(ending)
        return 0, {}

    def _by_start(self, ending: str) -> ByStart:
        if (starts := self._starts.get(ending)) is None:
            length, images = ending.count("/") + 1, self._by_ending[ending]
            starts = grouped(images, lambda one: "/".join(one.split("/")[:-length]))
            if len(images) > 1:  # so that many files can name the same namesakes at no cost
                self._starts[ending] = starts
        return starts

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        by_ending = defaultdict(list)
        for image in self._images:
            parts = _parts(image.rpartition(".")[0] if self._by_stem else image)
            for first in range(len(parts)):
                by_ending["/".join(parts[first:])].append(image)
        return by_ending

    @cached_property
    def _folders_named(self) -> dict[str, list[str]]:
        return grouped(dict.fromkeys(map(folder_of, self._images)), posixpath.basename)


def _relative(image: str, start: str) -> str:
    is_below = not start or image.startswith(f"{start}/")
    return image[len(start) + bool(start) :] if is_below else posixpath.relpath(image, start)


def _parts(path: str) -> list[str]:
    """Split a path, whichever system or tool wrote it."""
    return normalize("NFC", unquote(path)).casefold().replace("\\", "/").split("/")


def _words(text: str) -> set[str]:
    return {split_named(word) or word for word in words(text)}
