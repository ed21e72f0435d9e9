"""What the user can say about a set's labels, where its files leave room for doubt."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from ptl_cli.annotations.interface import LABEL_FRAMES
from ptl_cli.annotations.naming import folder_of, last_word
from ptl_cli.annotations.yolo import TASKS
from ptl_cli.errors import InputError, require_choice
from ptl_cli.images.colours import FillMode


@dataclass(frozen=True)
class LabelOptions:
    """The label flags of `ptl distort`. The first three hold folders, files or patterns."""

    masks: tuple[str, ...] = ()
    photos: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    kpt_shape: tuple[int, int] | None = None
    yolo_task: str | None = None
    label_frame: str | None = None
    mask_fill: int = 0
    fill_mode: FillMode | None = None  # the images', which masks follow

    def __post_init__(self) -> None:
        if self.yolo_task is not None:
            require_choice("--yolo-task", self.yolo_task, TASKS)
            if self.kpt_shape:
                raise InputError("give --yolo-task or --kpt-shape, not both")
        if self.label_frame is not None:
            require_choice("--label-frame", self.label_frame, LABEL_FRAMES)


def parse_keypoint_shape(text: str, where: str) -> tuple[int, int]:
    """Read the number of keypoints and of numbers for each, from text such as `17,3`."""
    if not (match := re.fullmatch(r"\W*([1-9]\d*)[\s,x]+([23])\W*", text)):
        raise InputError(f"{where} takes a count of keypoints and then 2 or 3, such as 17,3")
    return int(match[1]), int(match[2])


def selected(names: list[str], patterns: tuple[str, ...], root: Path, flag: str) -> set[str]:
    """The `names` in `root` that a flag's `patterns` select.

    A pattern is a file or folder, counted from `root` or from the current folder. If there is no
    such thing, it matches a file or folder at any depth, with `*` and `?` as in the shell.
    """
    chosen = set()
    for pattern in patterns:
        if (inside := name_inside(pattern, root)) is not None:
            expression = re.escape(inside) + "(/|$)" if inside else ""
        else:
            expression = _at_any_depth(pattern)
        if not (matches := list(filter(re.compile(expression).match, names))):
            raise InputError(f"{flag} {pattern} matches no file in {root} that it could apply to")
        chosen.update(matches)
    return chosen


def pattern_for(name: str, spared: Collection[str]) -> str:
    """A flag's value, quoted for the shell, that selects files like `name` but none of `spared`."""
    folder, suffix = folder_of(name), Path(name).suffix
    patterns = [*folder.split("/"), f"*{last_word(name)}{suffix}", f"{folder}/*{suffix}"]
    for pattern in filter(None, patterns):
        if not any(map(re.compile(_at_any_depth(pattern)).match, spared)):
            return quote(pattern)
    return quote(name)


def _at_any_depth(pattern: str) -> str:
    escaped = re.escape(pattern.replace("\\", "/").strip("/"))
    return "(.*/)?" + escaped.replace(r"\*", "[^/]*").replace(r"\?", "[^/]") + "(/|$)"


def name_inside(given: str, root: Path) -> str | None:
    """The name in `root` of the file or folder that the user gave, if it is there."""
    for path in filter(os.path.exists, (root / given, Path(given))):
        for full in (os.path.abspath, os.path.realpath):
            if Path(full(path)).is_relative_to(full(root)):
                return "/".join(Path(full(path)).relative_to(full(root)).parts)
    return None
