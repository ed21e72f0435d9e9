"""Labels near an input that is only part of a set: one image, or its folder of images."""

import glob
import logging
import os
import re
from pathlib import Path

from ptl_cli.datasets.annotations.layout import Layout, find_layout
from ptl_cli.datasets.annotations.naming import SURELY_FOR_LABELS, label_words

_NAMED_LIKE_COCO = re.compile(r".*(coco|annot|instances|keypoints).*\.json|result\.json", re.I)
_log = logging.getLogger(__name__)


def layout_of_image(image: Path) -> Layout:
    """With the labels that lie beside it under its own name."""
    namesakes = sorted(one.name for one in image.parent.glob(f"{glob.escape(image.stem)}[-_.]*"))
    endings = {name: name.removeprefix(image.stem).lower() for name in namesakes}
    beside = [name for name, end in endings.items() if end == ".txt" or label_words(end)]
    found = find_layout(image.parent, [image.name, *beside])
    left_out = [name for name, end in endings.items() if end in (".json", ".xml")]
    return Layout([image.name], found.texts, found.masks, {}, {}, found.keypoints, left_out)


def note_labels_outside(source: Path) -> None:
    """Sets keep them beside the images' folder, or beside the one above that."""
    folders = source.absolute().parents[: 2 if source.is_dir() else 3]
    for folder in filter(lambda one: os.access(one, os.R_OK), folders):
        for entry in os.scandir(folder):
            is_set = entry.is_dir() and SURELY_FOR_LABELS.fullmatch(entry.name.lower())
            holds_source = is_set and source.absolute().is_relative_to(entry.path)
            if (is_set or _NAMED_LIKE_COCO.fullmatch(entry.name)) and not holds_source:
                advice = f"to move them with the images, distort {folder}"
                _log.info("Any labels in %s are left behind; %s", entry.path, advice)
                return
