"""Which files a COCO file's names mean. They start from some folder that it does not state."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unicodedata import normalize

from ptl_cli.errors import InputError


class ImageIndex:
    def __init__(self, names: Iterable[str]) -> None:
        self._by_file: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self._by_file[normalize("NFC", posixpath.basename(name))].append(name)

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

    def _places(self, file_name: str) -> dict[str, str]:
        """The files that end most like it, by the folder from which they do."""
        parts = normalize("NFC", file_name).replace("\\", "/").split("/")
        by_length: dict[int, dict[str, str]] = defaultdict(dict)
        for name in self._by_file.get(parts[-1], ()):
            own = normalize("NFC", name).split("/")
            shared = len(posixpath.commonprefix([own[::-1], parts[::-1]]))
            by_length[shared]["/".join(name.split("/")[:-shared])] = name
        return by_length[max(by_length, default=0)]


def _best_root(votes: Counter[str], name: str, path: Path) -> str:
    """Splits often number their images alike, so a folder that is named like the file wins."""
    words, folder = _words(posixpath.splitext(name)[0]), posixpath.dirname(name)
    likely = [root for root, count in votes.items() if 2 * count >= max(votes.values())]
    ranks = {root: (root == folder, len(_words(root) & words), votes[root]) for root in likely}
    best, *rivals = (root for root, rank in ranks.items() if rank == max(ranks.values()))
    if rivals:
        doubt = f"{path}: its images could be those in {best or '.'} or in {rivals[0] or '.'}"
        raise InputError(f"{doubt}; move it into the right folder")
    return best


def _words(text: str) -> set[str]:
    words = re.findall(r"[^\W\d_]+|\d+", text.lower())
    return {re.sub("^(train|val|test).*", r"\1", word) for word in words}
