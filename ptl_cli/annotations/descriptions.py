"""The files that tell a YOLO trainer where a set's splits are: data.yaml, and Darknet's .data.

Their paths are rewritten, so that they lead to the distorted images and not to the originals.
"""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ptl_cli.annotations.interface import read_bytes
from ptl_cli.annotations.options import parse_keypoint_shape
from ptl_cli.annotations.yolo import TASKS, Dialect
from ptl_cli.datasets.dataset import split_named
from ptl_cli.errors import InputError

Node = Any  # PyYAML's, which keeps a class named `no` or `010` as it was written
_DESCRIBES_A_SET = re.compile(rb"(?:^|[\r\n{,])\W*(names|nc|kpt_shape)\W*:")
_SPLIT_KEYS = ("train", "val", "valid", "validation", "minival", "test")
_DARKNET_PATH = re.compile(rb"^(\s*(?:train|valid|names)\s*=\s*)(.*\S)", re.MULTILINE)


@dataclass(frozen=True)
class Description:
    """A data.yaml in the input."""

    dialect: Dialect
    splits: dict[str, list[str]]  # the folders and lists of each split, by their names in the input
    relocated: bytes  # the file as the output needs it
    notes: list[str]


def read_description(root: Path, name: str) -> Description | None:
    """Read a data.yaml. Returns None for any other YAML."""
    import yaml

    if (document := _parsed(path := root / name)) is None:
        return None
    splits: dict[str, list[str]] = {}
    notes = []
    for key, node, place in _split_places(document):
        if inside := _inside(place, path.parent, root):
            node.value = Path(os.path.relpath(inside, path.parent)).as_posix()
            splits.setdefault(split_named(key) or key, []).append(
                inside.relative_to(root).as_posix()
            )
        else:
            notes.append(f"{path}: its {key} is not in {root}, so it is not distorted")
            if (outside := path.parent / place).exists():
                node.value = str(outside.resolve())
    document.value = [pair for pair in document.value if pair[0].value not in ("path", "download")]
    relocated = yaml.serialize(document, allow_unicode=True).encode()
    return Description(_dialect(document, path), splits, relocated, notes)


def dialect_from_outside(folder: Path, image: str) -> Dialect:
    """What a data.yaml says about an `image` in a `folder` that is only a part of its set.

    The file must be in the folder or up to two above it. One above counts only if one of its splits
    leads to the image, since it may describe any other set.
    """
    folder = Path(os.path.abspath(folder))  # noqa: PTH100, which also removes ..
    for home in (folder, *folder.parents[:2]):
        for path in sorted(home.glob("*.y*ml")):
            with suppress(InputError):
                if (document := _parsed(path)) is not None:
                    places = [_inside(place, home, home) for *_, place in _split_places(document)]
                    is_own = any(_leads_to(place, folder / image) for place in places if place)
                    if is_own or (home == folder and not places):
                        return _dialect(document, path)
    return Dialect()


def relocated_darknet_data(root: Path, name: str) -> bytes:
    def relocated(match: re.Match[bytes]) -> bytes:
        inside = _inside(os.fsdecode(match[2]), (root / name).parent, root)
        return match[1] + os.fsencode(inside.relative_to(root).as_posix()) if inside else match[0]

    return _DARKNET_PATH.sub(relocated, read_bytes(root / name))


def _parsed(path: Path) -> Node | None:
    import yaml

    data = read_bytes(path)
    if not _DESCRIBES_A_SET.search(data.replace(b"\0", b"")):
        return None
    try:
        node = yaml.compose(data, yaml.SafeLoader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path}: not YAML ({cause}); mend it, or give --ignore") from None
    return node if isinstance(node, yaml.MappingNode) else None


def _dialect(document: Node, path: Path) -> Dialect:
    task = "".join(node.value for node in _scalars(document, "task"))
    shape = ",".join(node.value for node in _scalars(document, "kpt_shape"))
    keypoints = parse_keypoint_shape(shape, f"{path}: kpt_shape") if shape else None
    return Dialect(task if task in TASKS else None, keypoints)


def _split_places(document: Node) -> Iterator[tuple[str, Node, str]]:
    """Yield the key, the node and the whole path of each place where a split's images are."""
    start = "".join(node.value for node in _scalars(document, "path"))
    for key in _SPLIT_KEYS:
        for node in _scalars(document, key):
            if node.value:
                yield key, node, posixpath.join(start, node.value)


def _inside(place: str, home: Path, root: Path) -> Path | None:
    """Find a path in the set by its end, since its start often belongs to another machine."""
    parts = [part for part in place.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    for first in range(len(parts)):
        for start in (home, root):
            if os.path.exists(found := start.joinpath(*parts[first:])):  # noqa: PTH110, never raises
                return found
        if split_named(parts[first]):  # without it, valid/images would become train's images
            return None
    return home if not parts or parts[-1] == Path(os.path.abspath(home)).name else None  # noqa: PTH100


def _leads_to(place: Path, image: Path) -> bool:
    """Whether a split's folder holds the image, or its list names it."""
    if place.is_dir():
        return image.is_relative_to(place)
    return os.fsencode("/".join(image.parts[-2:])) in read_bytes(place).replace(b"\\", b"/")


def _scalars(document: Node, key: str) -> list[Node]:
    """The key's value, or the values in its list."""
    nodes = [node for own, node in document.value if own.value == key]
    items = [item for node in nodes for item in (node.value if node.id == "sequence" else [node])]
    return [item for item in items if item.id == "scalar" and not item.tag.endswith("null")]
