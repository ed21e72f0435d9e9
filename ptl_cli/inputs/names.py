"""The kinds of thing that a name may stand for. An existing path always wins over a set's name."""

import os
import re
from pathlib import Path
from typing import Literal

from ptl_cli.datasets.dataset import split_named
from ptl_cli.datasets.named import NAMES
from ptl_cli.errors import InputError

# A "set" is held in arrays, as `mnist`, `mnist:test` or an `.npz` is; a "member" is one of its
# images, such as `mnist:test:3`. Any other name is a "file", even if there is no such file.
Kind = Literal["file", "folder", "set", "member"]
NAMED_FOLDER = "imagenette"  # its photos have no common size, so it cannot be held in arrays
_MEMBER = re.compile(r".+:[A-Za-z]+:\d+")


def kind_of(name: str) -> Kind:
    if not name:  # as from a shell variable that is not set; Path would take it for `.`
        raise InputError("an input's name is empty")
    if os.path.isdir(name):
        return "folder"
    if os.path.exists(name):
        return "set" if name.lower().endswith(".npz") else "file"
    if name in NAMES:
        return "folder" if name == NAMED_FOLDER else "set"
    if _MEMBER.fullmatch(name):
        return "member"
    whole, _, split = name.rpartition(":")
    return "set" if whole and split_named(split) and kind_of(whole) == "set" else "file"


def file_behind(name: str) -> str:
    """Return the path that is read for `name`: `a.npz` for `a.npz:test:3`, and else `name`."""
    while not os.path.exists(name) and ":" in name and kind_of(name) in ("set", "member"):
        name = name.rpartition(":")[0]
    return name


def full_path(name: str) -> Path:
    """Make a path absolute, so that `.` has a name. Unlike `resolve`, keep a link's own name."""
    return Path(os.path.abspath(name))


def output_stem(name: str) -> str:
    """Return a start for the name of something that is made from `name`."""
    path = full_path(name)
    if file_behind(name) != name:
        return path.name.replace(":", "-")
    return path.name if path.is_dir() else path.stem
