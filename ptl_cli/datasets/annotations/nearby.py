"""Labels near an input that is only part of a set: one image, or its folder of images."""

import glob
import logging
import os
import re
from pathlib import Path

from ptl_cli.datasets.annotations.layout import Layout, find_layout, names_labels

_NAMED_LIKE_COCO = re.compile(r".*(coco|annotation|instances|keypoints).*\.json", re.IGNORECASE)
_log = logging.getLogger(__name__)


def layout_of_image(image: Path) -> Layout:
    """With the labels that lie beside it under its own name."""
    namesakes = sorted(one.name for one in image.parent.glob(f"{glob.escape(image.stem)}*"))
    pattern = re.escape(image.stem) + r"(\.txt|[-_.][A-Za-z]+\.(png|tiff?))"
    beside = [name for name in namesakes if re.fullmatch(pattern, name) and name != image.name]
    found = find_layout(image.parent, [image.name, *beside])
    others = [name for name in namesakes if Path(name).stem == image.stem]
    left_out = [name for name in others if name.lower().endswith((".json", ".xml"))]
    return Layout([image.name], found.texts, found.masks, left_out=left_out)


def note_labels_outside(source: Path) -> None:
    """Sets keep them beside the images' folder, or beside the one above that."""
    folders = source.absolute().parents[: 2 if source.is_dir() else 3]
    for folder in filter(lambda one: os.access(one, os.R_OK), folders):
        for entry in os.scandir(folder):
            is_set = entry.is_dir() and names_labels(entry.name)
            holds_source = is_set and source.absolute().is_relative_to(entry.path)
            if (is_set or _NAMED_LIKE_COCO.fullmatch(entry.name)) and not holds_source:
                advice = f"to move them with the images, distort {folder}"
                _log.info("Any labels in %s are left behind; %s", entry.path, advice)
                return
