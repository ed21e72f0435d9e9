"""Labels near an input that is only a part of its set: one image, or the set's folder of images."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from shlex import quote

from ptl_cli.annotations.discovery import find_layout
from ptl_cli.annotations.interface import read_bytes
from ptl_cli.annotations.layout import Layout
from ptl_cli.annotations.naming import (
    distinctive_words,
    label_words,
    sample_of,
    splits_in,
    stem_of,
    suffix_of,
    words,
)
from ptl_cli.annotations.options import LabelOptions
from ptl_cli.errors import InputError
from ptl_cli.images.formats import is_image_name

_NAMED_LIKE_COCO = re.compile(r".*(coco|annot|instances|keypoints).*\.json|result\.json", re.I)
_LABEL_SUFFIXES = (".txt", ".xml", ".json")
_MOST_FILES = 10_000  # that are looked at in a folder outside the input


def names_beside(image: Path, any_image: bool = False) -> list[str]:
    """The files beside an image that are named as its labels would be, such as a_mask.png."""
    pattern = f"{glob.escape(image.stem)}[-_.]*"
    endings = {one.name: one.name.removeprefix(image.stem) for one in image.parent.glob(pattern)}
    return [
        name
        for name, ending in sorted(endings.items())
        if ending.lower() in _LABEL_SUFFIXES
        or (is_image_name(name) and name != image.name and (any_image or label_words(ending)))
    ]


def layout_of_image(image: Path, options: LabelOptions) -> Layout:
    """The layout of one image, with the labels that lie beside it under its own name."""
    beside = names_beside(image, any_image=bool(options.masks))
    if not is_image_name(image.name):  # which its content may still show it to be
        return Layout(image.parent, [image.name])
    options = replace(options, photos=(*options.photos, image.name))
    found = find_layout(image.parent, [image.name, *beside], options)
    labels = {image.name: found.own_labels(image.name)} if image.name in found.labels else {}
    left_out = found.left_out | {"labels other images too": list(found.cocos)}
    return Layout(image.parent, [image.name], labels, left_out=left_out, notes=found.notes)


def check_labels_outside(source: Path, layout: Layout) -> None:
    """Refuse a folder whose labels lie outside it. If that is only likely, note it."""
    whole = Path(os.path.abspath(source))  # noqa: PTH100, which also removes ..
    for home in _possible_set_folders(whole):
        for entry in sorted(home.iterdir()) if os.access(home, os.R_OK) else []:
            if _is_named_like_labels(entry, whole):
                advice = f"to move them with the images, distort {quote(str(home))}"
                if source.is_dir() and _names_images(entry, layout.images, whole.name):
                    cause = f"the labels in {entry} would be left behind"
                    raise InputError(f"{cause}; {advice}, or else give --no-labels")
                layout.notes.append(f"Any labels in {entry} are left behind; {advice}")
                return


def _possible_set_folders(source: Path) -> Iterator[Path]:
    """Where a set keeps its labels: beside its images, or above folders such as images/train."""
    for folder in source.parents[:3]:
        yield folder
        if distinctive_words(folder.name):
            return


def _is_named_like_labels(entry: Path, source: Path) -> bool:
    if _NAMED_LIKE_COCO.fullmatch(entry.name):
        return True
    own_words = set(words("/".join(source.parts[-3:])))
    is_for_source = label_words(entry.name) and set(distinctive_words(entry.name)) <= own_words
    return bool(is_for_source) and not source.is_relative_to(entry) and os.path.isdir(entry)  # noqa: PTH112


def _names_images(entry: Path, images: list[str], folder_name: str) -> bool:
    """Whether a label file, or one in a folder, is named after an image or mentions one."""
    stems = set(map(stem_of, images))
    mentions = [os.fsencode(image.rpartition("/")[2] + '"') for image in sample_of(images, 4)]
    found = (Path(folder, name) for folder, _, names in os.walk(entry) for name in names)
    for file in [entry] if entry.is_file() else islice(found, _MOST_FILES):
        # Beside a folder such as `cats`, images of the same names are another class.
        may_be_mask = is_image_name(file.name) and not distinctive_words(folder_name)
        if stem_of(file.name) in stems and (may_be_mask or suffix_of(file.name) in _LABEL_SUFFIXES):
            return True
        is_coco = file.suffix == ".json" and (file == entry or splits_in(file.name))
        if is_coco and any(map(read_bytes(file).__contains__, mentions)):
            return True
    return False
