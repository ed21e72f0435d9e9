"""The files that describe a whole set: YOLO's data.yaml, and lists of images."""

import logging
import os
import posixpath
import re
from pathlib import Path
from typing import Any

from ptl_cli.annotations.index import ImageIndex
from ptl_cli.annotations.naming import copy_names, copy_stems
from ptl_cli.annotations.yolo import KeypointShape
from ptl_cli.datasets.dataset import SPLITS
from ptl_cli.errors import InputError

Description = Any  # PyYAML's node, which keeps a class `no` or `010` as it was written
_DESCRIBES_A_SET = re.compile(rb"^\W*(names|kpt_shape)\W*:", re.MULTILINE)
_log = logging.getLogger(__name__)


def read_description(path: Path) -> Description | None:
    """None for any other YAML."""
    import yaml

    if not _DESCRIBES_A_SET.search(data := path.read_bytes()):
        return None
    try:
        node = yaml.compose(data, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not YAML ({' '.join(str(error).split())})") from None
    return node if isinstance(node, yaml.MappingNode) else None


def keypoint_shape(description: Description, path: Path) -> KeypointShape:
    match [node.value for node in _scalars(description, "kpt_shape")]:
        case []:
            return None
        case [count, "2" | "3" as depth] if count.isdecimal():
            return int(count), int(depth)
    raise InputError(f"{path}: kpt_shape must be like [17, 3]")


def nearby_keypoint_shape(folder: Path) -> KeypointShape:
    """For a part of a set. Without it, some keypoints would pass for polygons."""
    folders = folder.absolute(), *folder.absolute().parents[:2]
    for path in (file for one in folders for file in sorted(one.glob("*.y*ml"))):
        if (description := read_description(path)) and (shape := keypoint_shape(description, path)):
            return shape
    return None


def relocated(description: Description, path: Path, root: Path) -> bytes:
    """So that it leads a trainer to the distorted images, and not back to the originals."""
    import yaml

    start = "".join(node.value for node in _scalars(description, "path"))
    for key in SPLITS:
        for node in filter(lambda one: one.value, _scalars(description, key)):
            place = posixpath.join(start, node.value).replace("\\", "/")
            parts = [part for part in place.split("/") if part not in ("", "..")]
            tails = (Path(*parts[first:]) for first in range(len(parts)))
            found = (home / tail for tail in tails for home in (path.parent, root))
            if inside := next(filter(Path.exists, found), None):
                node.value = Path(os.path.relpath(inside, path.parent)).as_posix()
            else:
                _log.info("%s: its %s is not in %s, so it is not distorted", path, key, root)
    description.value = [
        one for one in description.value if one[0].value not in ("path", "download")
    ]
    return yaml.serialize(description, allow_unicode=True).encode()


def relisted(root: Path, name: str, index: ImageIndex, copies: int) -> bytes | None:
    """A list of images, by path or by stem, with a line for each copy. None for other text."""
    text = (root / name).read_text(encoding="utf-8-sig", errors="replace")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    named = [(line, index.files(line)) for line in lines]
    if 2 * sum(bool(files) or index.has_stem(line) for line, files in named) <= len(lines):
        return None
    listed = []
    for line, files in named:
        if not files:
            listed += copy_stems(line, copies)
        elif re.match(r"/|[A-Za-z]:", line):  # which leads to the original
            own = posixpath.relpath(files[0], posixpath.dirname(name) or ".")
            listed += copy_names(f"./{own}", copies)
        else:
            listed += copy_names(line, copies)
    return "".join(f"{line}\n" for line in listed).encode()


def _scalars(description: Description, key: str) -> list[Any]:
    """The key's value, or those in its list."""
    nodes = [node for own, node in description.value if own.value == key]
    items = [item for node in nodes for item in (node.value if node.id == "sequence" else [node])]
    return [item for item in items if item.id == "scalar" and not item.tag.endswith("null")]
