"""Score labelled images from several viewpoints, and decode each image only once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ptl_cli.datasets.splits import digest
from ptl_cli.distortion.settings import Distortion
from ptl_cli.errors import InputError, PtlError
from ptl_cli.geometry.homography import Size
from ptl_cli.images.picture import Picture, has_alpha
from ptl_cli.progress import OnProgress
from ptl_cli.workflows.inference.held_out import Trial
from ptl_cli.workflows.inference.models import Model
from ptl_cli.workflows.inference.scoring import Failed, Scored, score_all

_DETAIL_KEPT = 3  # times the model's size, in the copy of a large photo that is warped


class Viewpoint(NamedTuple):
    """One way to show the model each image of a trial."""

    show: Callable[[Picture, int], Picture]  # from a page and its image's number
    needs_full_size: bool = False  # otherwise a large photo is reduced first, which is much faster


UPRIGHT = Viewpoint(lambda page, _: page, needs_full_size=True)


def posed(distortion: Distortion | None, trial: Trial, exactly: bool = False) -> Viewpoint:
    """Show each image in the pose that `ptl distort` would draw for it.

    With `exactly`, the pixels are also those that `ptl distort` would write.
    """
    if distortion is None:
        return UPRIGHT
    poses = distortion.poses(len(trial.listed), trial.split)

    def show(page: Picture, number: int) -> Picture:
        return distortion.of_pages([page], poses[number], exactly and trial.listed.compiled)[0]

    return Viewpoint(show, exactly)


@dataclass
class Answers:
    """What a model said of each page that could be read."""

    numbers: np.ndarray  # (pages,): the image that each belongs to
    digests: np.ndarray  # (pages,): of its pixels as they came
    said: dict[Viewpoint, np.ndarray]  # (pages,): the output that scored highest
    failures: list[str]


def ask(
    model: Model,
    trial: Trial,
    viewpoints: Sequence[Viewpoint],
    on_progress: OnProgress,
    on_first_view: Callable[[int, Scored], None] | None = None,
) -> Answers:
    """Classify the trial's images from each viewpoint.

    `on_first_view` is told each image's number and its full result from the first viewpoint.
    """
    if not trial.numbers:
        raise InputError(f"{trial.description}: no images are left; give DATA to evaluate on")
    viewpoints = list(dict.fromkeys(viewpoints))

    def read(number: int) -> Iterator[tuple[int, Picture]]:
        for page in trial.listed.pages(number):
            own, small = digest(page.pixels), None
            for show, needs_full_size in viewpoints:
                if not needs_full_size:
                    small = small or reduced(page, model.preprocessing.size, _DETAIL_KEPT)
                yield own, show(page if needs_full_size or not small else small, number)

    numbers, digests, said, failures = [], [], list[int](), []
    for one in score_all(model, trial.numbers, read, on_progress):
        if isinstance(one, Failed):
            failures.append(one.reason)
            continue
        if len(said) % len(viewpoints) == 0:
            numbers.append(trial.numbers[one.item])
            digests.append(one.digest)
            if on_first_view:
                on_first_view(numbers[-1], one)
        said.append(int(one.shares.argmax()))
    if not said:
        raise PtlError(f"none of the images could be used; {failures[0]}")
    by_viewpoint = dict(zip(viewpoints, np.reshape(said, (-1, len(viewpoints))).T, strict=True))
    return Answers(np.array(numbers), np.array(digests), by_viewpoint, failures)


def reduced(page: Picture, size: Size, detail: float) -> Picture:
    """Shrink a large picture until it just covers `detail` times `size`, in its own proportions."""
    own = Size.of(page.pixels)
    scale = detail * max(np.divide(size, own))
    if scale > 0.75:
        return page
    pixels = page.shown() if has_alpha(page.pixels) else page.pixels
    smaller = [max(round(side * scale), 1) for side in own]
    shrunk = np.atleast_3d(cv2.resize(pixels, smaller, interpolation=cv2.INTER_AREA))
    return Picture(shrunk) if has_alpha(page.pixels) else Picture(shrunk, page.profile)
