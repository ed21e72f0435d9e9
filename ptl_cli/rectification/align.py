"""Finding the matrix between an image and its reference: start, fit, check, and try harder."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from ptl_cli.geometry.homography import frame_corners, project
from ptl_cli.geometry.jacobian import fit_affine_motion
from ptl_cli.geometry.warp import resize_matrix
from ptl_cli.rectification.gauss_newton import Fit, fit, level_areas
from ptl_cli.rectification.options import FitOptions, Motion
from ptl_cli.rectification.overlay import NoOverlap, Pair, working_frame
from ptl_cli.rectification.starts import Start, last_resorts, searches
from ptl_cli.rectification.threads import one_blas_thread
from ptl_cli.rectification.verdict import CHECK_AREA, Verdict, check

_POSE_FOUND = (
    0.25  # a confidence that chance does not reach: the pose is right, the content differs
)
_SCOUTS = 8  # pairs that are aligned one by one, to start a shared fit
_JOINT_PAIRS = 256  # more would not sharpen a shared fit


@dataclass(frozen=True)
class Alignment:
    verdict: Verdict
    fit: Fit | None = None
    choice: int = 0  # which of the candidate pairs it is for

    @property
    def rank(self) -> tuple[bool, float]:
        return self.verdict.aligned, self.verdict.confidence


_NOTHING = Alignment(Verdict(0.0, "no part of the reference was found in the image"))


@one_blas_thread()
def align(candidates: Sequence[Pair], options: FitOptions) -> Alignment:
    """The best of the candidates, which pair one image with each page of a reference."""
    found = _search(candidates, options.motion)
    if options.solver == "adam":
        return replace(
            _train([candidates[found.choice]], found, options.stack), choice=found.choice
        )
    return _polish([candidates[found.choice]], found, options.motion)


@one_blas_thread()
def align_shared(pairs: Sequence[Pair], options: FitOptions) -> Alignment:
    """One matrix for all the pairs, whose images have one size and whose references have one."""
    scouts = [_search([pair], options.motion) for pair in pairs[:_SCOUTS]]
    aligned = [(scout, scout.fit) for scout in scouts if scout.fit and scout.verdict.aligned]
    found = max(scouts, key=lambda scout: scout.rank)
    if aligned:  # the one that is nearest to the others
        inner = frame_corners(pairs[0].reference.size) / 2 + np.array(pairs[0].reference.size) / 4
        corners = np.nan_to_num([project(one.image_from_reference, inner) for _, one in aligned])
        found = aligned[np.abs(corners[:, None] - corners).sum(axis=(1, 2, 3)).argmin()][0]
    if options.solver == "adam":
        return _train(pairs, found, options.stack)
    return _polish(pairs[:_JOINT_PAIRS], found, options.motion)


def _search(candidates: Sequence[Pair], motion: Motion) -> Alignment:
    best, patience = _NOTHING, 2
    for plan in (searches, last_resorts):
        for round_of_searches in zip_longest(*map(plan, candidates)):
            if plan is last_resorts and best.verdict.confidence > _POSE_FOUND:
                return best
            for choice, (pair, search) in enumerate(
                zip(candidates, round_of_searches, strict=True)
            ):
                tried = _best_start(pair, search(pair) if search else (), motion)
                best = max(best, replace(tried, choice=choice), key=lambda one: one.rank)
            # A pass that leaves much unexplained gets a few more searches to be bettered.
            patience -= best.verdict.aligned
            if best.verdict.conclusive or patience < 0:
                return best
    return best


def _best_start(pair: Pair, starts: Iterable[Start], motion: Motion) -> Alignment:
    best = _NOTHING
    for start in starts:
        with suppress(NoOverlap):
            best = max(best, _follow(pair, start, motion), key=lambda one: one.rank)
        if best.verdict.conclusive:
            break
    return best


def _follow(pair: Pair, start: Start, motion: Motion) -> Alignment:
    """Fit from a start, down to the level on which the check works."""
    fitted = Fit(_restricted(start, motion))
    middle = min(CHECK_AREA, _whole_area(pair, fitted.image_from_reference))
    *coarse, last = (
        [start.area, *level_areas(start.area, middle)] if middle > start.area else [middle]
    )
    fitted = fit([pair], fitted, motion, coarse)
    if (
        start.is_guess
        and middle == CHECK_AREA
        and check(pair, fitted.image_from_reference, coarse[-1]).confidence < 0.1
    ):
        return _NOTHING
    fitted = fit([pair], fitted, motion, [last])
    return Alignment(check(pair, fitted.image_from_reference), fitted)


def _restricted(start: Start, motion: Motion) -> np.ndarray:
    if motion == "homography":
        return start.image_from_reference
    targets = project(start.image_from_reference, start.points)
    if np.isnan(targets).any():
        raise NoOverlap
    return fit_affine_motion(start.points, targets, motion)


def _polish(pairs: Sequence[Pair], found: Alignment, motion: Motion) -> Alignment:
    """Carry a fit that passed its check on to the finest level."""
    if not (found.fit and found.verdict.aligned):
        return found
    with suppress(NoOverlap):
        finest = _whole_area(pairs[0], found.fit.image_from_reference)
        areas = level_areas(min(CHECK_AREA, finest), finest)
        return replace(found, fit=fit(pairs, found.fit, motion, areas, exact=True))
    return found


def _train(pairs: Sequence[Pair], found: Alignment, stack: int) -> Alignment:
    """From new layers, as in the paper; and if that is too far to go, from what was `found`."""
    from ptl_cli.rectification.adam import train_layers

    starts = [resize_matrix(pairs[0].reference.size, pairs[0].image.size)]
    if found.fit and found.verdict.aligned:
        starts.append(found.fit.image_from_reference)
    best = _NOTHING
    for start in starts:
        trained = train_layers(pairs, start, stack)
        verdicts = [check(pair, trained.image_from_reference) for pair in pairs[:_SCOUTS]]
        typical = sorted(verdicts, key=lambda verdict: verdict.confidence)[len(verdicts) // 2]
        best = max(Alignment(typical, trained), best, key=lambda one: one.rank)
        if best.verdict.conclusive:
            break
    return best


def _whole_area(pair: Pair, image_from_reference: np.ndarray) -> float:
    """With room for the overlap to grow, so that the frame stays at full resolution."""
    return 1.2 * working_frame(pair, image_from_reference).area
