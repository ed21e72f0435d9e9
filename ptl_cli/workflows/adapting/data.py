"""The images that `ptl adapt` learns from, and those that it holds out to measure the result."""

import logging
import math
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import PurePosixPath

import numpy as np

from ptl_cli.adaptation.pictures import MOST_IMAGES
from ptl_cli.datasets import groups
from ptl_cli.datasets.dataset import SPLITS, split_named
from ptl_cli.datasets.splits import digest, hold_out
from ptl_cli.errors import InputError, PtlError
from ptl_cli.geometry.homography import Size
from ptl_cli.images.picture import Picture
from ptl_cli.inputs.collection import open_collection
from ptl_cli.inputs.labelled import LabelledSplit, splits_of_folder, splits_of_set
from ptl_cli.networks.preprocessing import Preprocessing
from ptl_cli.parallel import map_in_order, spread
from ptl_cli.progress import OnProgress
from ptl_cli.workflows.inference.held_out import Trial
from ptl_cli.workflows.inference.models import Model
from ptl_cli.workflows.inference.trials import reduced
from ptl_cli.workflows.training.sources import recorded_origins

NO_LABEL = ""
_MOST_BYTES = 2**31  # that are kept in memory to learn from
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 5000
_SMALLEST_SIDE = 128  # of the copies, since the layer may look more closely than the model does
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decoded:
    """Images in memory: in the model's channels and number type, but in their own proportions."""

    numbers: np.ndarray  # of each one's file, or its place in a set
    pictures: list[Picture]
    digests: np.ndarray
    failures: list[str]

    def only(self, kept: np.ndarray) -> "Decoded":
        pictures = [one for one, is_kept in zip(self.pictures, kept, strict=True) if is_kept]
        return Decoded(self.numbers[kept], pictures, self.digests[kept], self.failures)


@dataclass(frozen=True)
class Division:
    learned: Decoded
    held_out: Trial
    shares_a_split: bool  # whether both come from one split, which was divided here


def list_images(source: str, use_labels: bool = True) -> dict[str, LabelledSplit]:
    """List each split of `source`. Where there are no classes, every label is `NO_LABEL`."""
    found = open_collection(source, has_classes=True)
    if found.dataset is not None:
        splits = splits_of_set(found.dataset)
        unlabelled = {
            name: replace(one, labels=[NO_LABEL] * len(one)) for name, one in splits.items()
        }
        return splits if use_labels else unlabelled
    if found.kind != "folder":
        raise InputError(f"{source} is not a folder of images or a data set")
    folders = {PurePosixPath(image).parent.name for image in found.images}
    if use_labels and sum(bool(name) and not split_named(name) for name in folders) > 1:
        return splits_of_folder(found)
    tops = [split_named(PurePosixPath(image).parts[0]) for image in found.images]
    names: dict[str, list[str]] = {split: [] for split in SPLITS}
    for image, top in zip(found.images, tops if all(tops) else repeat(None), strict=False):
        names[top or "train"].append(image)
    return {
        split: LabelledSplit(own, [NO_LABEL] * len(own), found.root)
        for split, own in names.items()
        if own
    }


def decode(trial: Trial, preprocessing: Preprocessing, on_progress: OnProgress) -> Decoded:
    """Read the first page of the trial's images, or of as many of them as fit in memory."""
    covered = Size(*(max(side, _SMALLEST_SIDE) for side in preprocessing.size))
    typical_bytes = 2 * math.prod(covered) * preprocessing.channels
    most = min(MOST_IMAGES, _MOST_BYTES // (typical_bytes * np.dtype(preprocessing.dtype).itemsize))
    chosen = [trial.numbers[one] for one in spread(len(trial.numbers), most)]
    if len(chosen) < len(trial.numbers):
        _log.info("Using %s of the %s images of %s", most, len(trial.numbers), trial.description)

    def read(number: int) -> tuple[Picture, int]:
        page = trial.listed.pages(number)[0]
        width, height = Size.of(reduced(page, covered, 1).pixels)
        own_shape = replace(preprocessing, width=width, height=height, resize="squash")
        return Picture(own_shape.fitted(page)), digest(page.pixels)

    results = dict(zip(chosen, map_in_order(read, chosen, on_progress), strict=True))
    failures = [str(one) for one in results.values() if isinstance(one, PtlError)]
    usable = {number: one for number, one in results.items() if not isinstance(one, PtlError)}
    if not usable:
        raise InputError(f"none of the images of {trial.description} can be used; {failures[0]}")
    pictures, digests = zip(*usable.values(), strict=True)
    return Decoded(np.array(list(usable)), list(pictures), np.array(digests), failures)


def divide(
    source: str,
    splits: dict[str, LabelledSplit],
    model: Model,
    group: str | None,
    on_progress: OnProgress,
) -> Division:
    """Hold out the data's own test or validation split, or else a fifth of its images."""
    first, *others = splits
    whole = Trial.of(source, splits, first)
    if group is not None:
        if whole.listed.pixels is not None:
            raise InputError("--group matches the names of files, so it needs a folder")
        groups.by_pattern(whole.listed.names, group)  # which refuses one that matches nothing
    decoded = decode(whole, model.preprocessing, on_progress)
    if others:
        held = Trial.of(f"{source}, {others[-1]} split", splits, others[-1])
        numbers = [held.numbers[one] for one in spread(len(held.numbers), _MOST_HELD_OUT)]
        return Division(decoded, replace(held, numbers=numbers), shares_a_split=False)

    is_held = _choose_held_out(whole.listed, decoded, model, group)
    if not is_held.any():
        raise InputError(
            f"{source} has too few distinct images to hold some out; give more, or, if files are "
            "taken for related by their names, say with --group which are"
        )
    held = replace(whole, numbers=decoded.numbers[is_held].tolist())
    return Division(decoded.only(~is_held), held, shares_a_split=True)


def _choose_held_out(
    listed: LabelledSplit, decoded: Decoded, model: Model, group: str | None
) -> np.ndarray:
    """Mark the images to hold out. Related images stay on one side, as they do in `ptl train`."""
    labels = np.array(listed.labels)[decoded.numbers]
    names = [listed.names[number] for number in decoded.numbers] if listed.pixels is None else []
    sketches = np.array([groups.sketch(picture.pixels) for picture in decoded.pictures])
    origins = recorded_origins(listed.root, names) or decoded.digests.tolist()
    together = groups.related(names, origins, decoded.digests, sketches, labels, group)
    if not hold_out(labels, together, _HELD_OUT_SHARE, seed=0).any():
        _log.info("The images are all much alike, so the held-out ones resemble the others")
        together = groups.related(names, origins, decoded.digests, None, labels, group)
    are_known = model.trained_on(decoded.digests)
    is_unseen = ~np.isin(together, [] if are_known is None else together[are_known])
    share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / len(labels))
    if not is_unseen.any():
        return hold_out(labels, together, share, seed=0)
    # The images that a run trained on would flatter it, so the others are preferred.
    if is_unseen.mean() > 2 * share:
        wanted = share / is_unseen.mean()
        is_unseen[is_unseen] = hold_out(labels[is_unseen], together[is_unseen], wanted, seed=0)
    return is_unseen
