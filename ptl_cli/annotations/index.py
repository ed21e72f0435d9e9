"""Which images the names in a label file mean. It does not say where they start from."""

import posixpath
from collections import Counter, defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any
from unicodedata import normalize
from urllib.parse import unquote

from ptl_cli.annotations.naming import stem_of, words
from ptl_cli.datasets.dataset import split_named
from ptl_cli.errors import InputError


class ImageIndex:
    def __init__(self, names: list[str]) -> None:
        self._names = names

    def entries(self, images: list[Any], name: str, path: Path) -> dict[str, list[Any]]:
        """The `images` of the COCO file `name`, by their files. Those with none are left out."""
        places = [self._places(entry["file_name"]) for entry in images]
        votes = Counter(root for found in places for root in found)
        root = _best_root(votes, name, path) if votes else ""
        has_namesakes = any(len(found) > 1 for found in places)
        entries = defaultdict(list)
        for entry, found in zip(images, places, strict=True):
            own = root if has_namesakes else next(iter(found), root)
            if own in found:
                # As it was, unless it led somewhere else, such as to the labeller's machine.
                file_name = posixpath.relpath(found[own], root or ".")
                entries[found[own]].append(entry | {"file_name": file_name})
        return dict(entries)

    def files(self, path: str) -> list[str]:
        return list(self._places(path).values())

    def has_stem(self, stem: str) -> bool:
        return normalize("NFC", stem) in self._stems

    @cached_property
    def _stems(self) -> set[str]:
        return set(map(stem_of, self._names))

    @cached_property
    def _by_file(self) -> dict[str, list[str]]:
        by_file = defaultdict(list)
        for name in self._names:
            by_file[_parts(name)[-1]].append(name)
        return by_file

    def _places(self, path: str) -> dict[str, str]:
        """The files that end most like it, by the folder from which they do."""
        parts, by_length = _parts(path), defaultdict[int, dict[str, str]](dict)
        # Of two that differ only in case, the exact one comes last, and so stays.
        for name in sorted(
            self._by_file.get(parts[-1], ()), key=lambda one: path.endswith(one.rpartition("/")[2])
        ):
            shared = len(posixpath.commonprefix([_parts(name)[::-1], parts[::-1]]))
            by_length[shared]["/".join(name.split("/")[:-shared])] = name
        return by_length[max(by_length, default=0)]


def _parts(path: str) -> list[str]:
    """Whichever system or tool wrote it."""
    parts = path.replace("\\", "/").split("/")
    return [normalize("NFC", unquote(part)).casefold() for part in parts]


def _best_root(votes: Counter[str], name: str, path: Path) -> str:
    """Splits often number their images alike, so a folder that is named like the file wins."""
    own, folder = _words(posixpath.splitext(name)[0]), posixpath.dirname(name)
    likely = [root for root, count in votes.items() if 2 * count >= max(votes.values())]
    ranks = {root: (root == folder, len(_words(root) & own), votes[root]) for root in likely}
    best, *rivals = (root for root, rank in ranks.items() if rank == max(ranks.values()))
    if rivals:
        doubt = f"{path}: its images could be those in {best or '.'} or in {rivals[0] or '.'}"
        raise InputError(f"{doubt}; move it into the right folder")
    return best


def _words(text: str) -> set[str]:
    return {split_named(word) or word for word in words(text)}
