"""Labels near an input that is only part of a set: one image, or its folder of images."""

import glob
import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ptl_cli.annotations.layout import Layout, find_layout
from ptl_cli.annotations.naming import folder_core, label_words, words
from ptl_cli.datasets.dataset import split_named

_NAMED_LIKE_COCO = re.compile(r".*(coco|annot|instances|keypoints).*\.json|result\.json", re.I)
_log = logging.getLogger(__name__)


def layout_of_image(image: Path) -> Layout:
    """With the labels that lie beside it under its own name."""
    namesakes = sorted(one.name for one in image.parent.glob(f"{glob.escape(image.stem)}[-_.]*"))
    endings = {name: name.removeprefix(image.stem).lower() for name in namesakes}
    beside = [name for name, end in endings.items() if end == ".txt" or label_words(end)]
    found = find_layout(image.parent, [image.name, *beside])
    left_out = [name for name, end in endings.items() if end in (".json", ".xml")]
    return replace(found, images=[image.name], cocos={}, carried={}, left_out=left_out)


def note_labels_outside(source: Path) -> None:
    for folder in filter(lambda one: os.access(one, os.R_OK), _homes(source.absolute())):
        for entry in os.scandir(folder):
            if _holds_labels(entry, source.absolute()):
                advice = f"to move them with the images, distort {folder}"
                _log.info("Any labels in %s are left behind; %s", entry.path, advice)
                return


def _homes(source: Path) -> Iterator[Path]:
    """Where a set keeps its labels: beside its images, or above folders such as images/train."""
    for folder in source.parents[:3]:
        yield folder
        if not all(map(split_named, folder_core(folder.name))):
            return


def _holds_labels(entry: os.DirEntry[str], source: Path) -> bool:
    if not entry.is_dir():
        return _NAMED_LIKE_COCO.fullmatch(entry.name) is not None
    is_for_source = set(folder_core(entry.name)) <= set(words("/".join(source.parts[-3:])))
    return bool(label_words(entry.name)) and is_for_source and not source.is_relative_to(entry.path)
