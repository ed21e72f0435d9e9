"""What a name on the command line refers to. An existing path always wins over a set's name."""

import os
import re
from pathlib import Path

from ptl_cli.datasets.dataset import Dataset, split_named
from ptl_cli.datasets.named import NAMES, load_named
from ptl_cli.datasets.npz import read_npz
from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture
from ptl_cli.images.read import read_pages

_MEMBER = re.compile(r"(?P<set>.+):(?P<split>[A-Za-z]+):(?P<index>\d+)")


def is_array_set(source: str) -> bool:
    path = Path(source)
    if path.exists():
        return path.is_file() and path.suffix.lower() == ".npz"
    return source in NAMES and source != "imagenette"


def is_folder(source: str) -> bool:
    if not source:  # as from a shell variable that is not set; Path would take it for `.`
        raise InputError("an input's name is empty")
    return Path(source).is_dir() or (source == "imagenette" and not Path(source).exists())


def is_member(source: str) -> bool:
    """Whether it names one image of a set, as `mnist:train:12` does."""
    return not Path(source).exists() and _MEMBER.fullmatch(source) is not None


def full_path(source: str) -> Path:
    """Absolute, so that `.` has a name; but unlike `resolve`, it keeps a link's own."""
    return Path(os.path.normpath(Path(source).absolute()))


def output_stem(source: str) -> str:
    """A start for the name of something made from `source`."""
    path = full_path(source)
    if is_member(source):
        return path.name.replace(":", "-")
    return path.name if path.is_dir() else path.stem


def load_dataset(source: str) -> Dataset:
    if is_array_set(source):
        return read_npz(Path(source)) if Path(source).exists() else load_named(source)
    usable = f"an .npz file, or one of {', '.join(name for name in NAMES if is_array_set(name))}"
    if is_folder(source):
        raise InputError(f"{source} is a folder of files; this needs {usable}")
    cause = "not a data set" if Path(source).exists() else "no such file or data set"
    raise InputError(f"{source}: {cause}; use {usable}")


def load_pages(source: str) -> list[Picture]:
    member = None if Path(source).exists() else _MEMBER.fullmatch(source)
    if member is None:
        return read_pages(Path(source))
    splits, index = load_dataset(member["set"]).splits, int(member["index"])
    split = splits.get(split_named(member["split"]) or "")
    if split is None:
        raise InputError(f"{source}: no such split; {member['set']} has {' and '.join(splits)}")
    if index >= len(split):
        raise InputError(f"{source}: that split's images are numbered 0 to {len(split) - 1}")
    return [Picture(split.pixels[index])]
