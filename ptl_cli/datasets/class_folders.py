"""A folder of class folders, with or without split folders above them."""

import logging
import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from ptl_cli.datasets.dataset import SPLITS, split_named
from ptl_cli.datasets.listing import holds_results, note_left_out, note_skipped
from ptl_cli.datasets.named import imagenette_folder
from ptl_cli.errors import InputError
from ptl_cli.images.find import find_images

_log = logging.getLogger(__name__)


def list_class_folders(source: str) -> tuple[Path, dict[str, dict[str, str]]]:
    """The root, and for each split the class of each file under it."""
    is_named = not Path(source).exists()
    root = imagenette_folder() if is_named else Path(source)
    listing = find_images(root, skips=_is_stray_output)
    note_left_out(listing.others)
    depth = 1 if _has_splits(listing.images, source) else 0
    classes, unlabelled = defaultdict[str, dict[str, str]](dict), []
    for file in listing.images:
        split = split_named(file.parts[0]) if depth else "train"
        if split and len(file.parts) > depth + 1:
            own = classes["test" if is_named and split == "val" else split]
            # macOS and Linux spell accents differently.
            own[file.as_posix()] = unicodedata.normalize("NFC", file.parts[depth])
        else:
            unlabelled.append(file)
    if not classes:
        raise InputError(
            f"{source} has no class folders; put each class's images in its own folder"
        )
    if unlabelled:
        count, first = len(unlabelled), root / unlabelled[0]
        _log.info("Leaving out %s images that are in no class folder, such as %s", count, first)
    return root, {name: classes[name] for name in SPLITS if name in classes}


def _has_splits(files: list[Path], source: str) -> bool:
    """A `train` beside `bus` and `car` is a class."""
    tops = {file.parts[0] for file in files if len(file.parts) > 1}
    nested = {file.parts[0] for file in files if len(file.parts) > 2 and split_named(file.parts[0])}
    others = sorted(top for top in tops if not split_named(top))
    if len(nested) == 1 and others:
        raise InputError(
            f"{source}: {min(nested)} has folders in it, so is {others[0]} a class or a split? "
            f"Name splits train, val and test, or give {Path(source, min(nested))} alone"
        )
    return bool(nested)


def _is_stray_output(folder: Path) -> bool:
    """Whether `ptl` wrote it under a name of its own, or as a copy of the whole set.

    Any other folder that it wrote was put there to be a split, a class, or more of a class.
    """
    if not holds_results(folder):
        return False
    has_own_name = re.search(r"(-distorted|rectified)(-\d+)?$", folder.name)
    if is_stray := bool(has_own_name) or any(inner.is_dir() for inner in folder.iterdir()):
        note_skipped(folder)
    return is_stray
