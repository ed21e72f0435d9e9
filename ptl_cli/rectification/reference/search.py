"""Following starts, cheapest first, until one leads to a fit that passes its check."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from ptl_cli.geometry.homography import UNIT_SQUARE, Size, project
from ptl_cli.geometry.jacobian import fit_affine_motion
from ptl_cli.geometry.polygons import area
from ptl_cli.rectification.options import Motion
from ptl_cli.rectification.reference.gauss_newton import Fit, fit, level_areas
from ptl_cli.rectification.reference.overlay import NoOverlap, Pair, working_frame
from ptl_cli.rectification.reference.starts import Start, StartFinder, last_resorts, searches
from ptl_cli.rectification.reference.verdict import CHECK_AREA, Verdict, check

_POSE_FOUND = 0.3  # a confidence beyond chance: the pose is right, and the content differs
_PROMISING = 0.1  # the confidence that a guess needs, halfway, to be followed further
_MANY_MATCHES = 30
_FEWEST_TO_GROW = 8  # matches
_GROWTH = 1.6  # of a focus, along each side
_SAME_PLACE = 2.0  # pixels


@dataclass(frozen=True)
class Alignment:
    verdict: Verdict
    fit: Fit | None = None
    choice: int = 0  # which of the candidate pairs it is for
    matches: int = 0  # of features, that agree with it


NOTHING = Alignment(Verdict(0.0, "no part of the reference was found in the image"))


def rank(alignment: Alignment) -> tuple[bool, float]:
    return alignment.verdict.aligned, alignment.verdict.confidence


def search(candidates: Sequence[Pair], motion: Motion) -> Alignment:
    """The candidates take each search in turn, so that a hopeless one delays no other."""
    best = NOTHING
    for plan, is_last_resort in ((searches, False), (last_resorts, True)):
        for turn in zip_longest(*map(plan, candidates)):
            if is_last_resort and (best.verdict.aligned or best.verdict.confidence > _POSE_FOUND):
                return best
            best = _take_turn(candidates, turn, motion, best)
            if _is_final(best):
                return best
    return best


def whole_area(pair: Pair, image_from_reference: np.ndarray) -> float:
    """With room for the overlap to grow, so that the frame stays at full resolution."""
    return 1.2 * working_frame(pair, image_from_reference).area


def _is_final(best: Alignment) -> bool:
    """A pass that leaves much unexplained, with few matches behind it, may be a near-repeat."""
    backed = best.matches >= _MANY_MATCHES and best.verdict.confidence > 0.5
    return best.verdict.conclusive or (best.verdict.aligned and backed)


def _take_turn(
    candidates: Sequence[Pair], turn: Iterable[StartFinder | None], motion: Motion, best: Alignment
) -> Alignment:
    for choice, (pair, find_starts) in enumerate(zip(candidates, turn, strict=True)):
        for start in find_starts(pair) if find_starts else ():
            matches = 0 if start.is_guess else len(start.points)
            if best.choice == choice and _leads_to(start, best):
                best = replace(best, matches=max(matches, best.matches))
                continue
            with suppress(NoOverlap):
                tried = Alignment(*_follow(pair, start, motion), choice, matches)
                best = max(best, tried, key=rank)
            if best.verdict.conclusive and best.choice == choice:
                break
    return best


def _leads_to(start: Start, alignment: Alignment) -> bool:
    if alignment.fit is None or not alignment.verdict.aligned or start.is_guess:
        return False
    ours = project(alignment.fit.image_from_reference, start.points)
    return np.median(np.abs(project(start.image_from_reference, start.points) - ours)) < _SAME_PLACE


def _follow(pair: Pair, start: Start, motion: Motion) -> tuple[Verdict, Fit | None]:
    """Fit from a start, down to the level on which the check works."""
    fitted = Fit(_restricted(start, motion))
    middle = min(CHECK_AREA, whole_area(pair, fitted.image_from_reference))
    coarse = [start.area, *level_areas(start.area, middle)[:-1]] if middle > start.area else []
    # Only a drawing is sure to be flat all over: in a scene, growing would leave the plane.
    foci = list(_foci(start, pair.reference.size)) if pair.reference.is_drawing else []
    for focus in foci:
        share = area(focus) / math.prod(pair.reference.size)
        fitted = fit([pair], fitted, motion, [max(CHECK_AREA * share, start.area)], focus=focus)
    fitted = fit([pair], fitted, motion, [] if foci else coarse)
    screens = start.is_guess and middle == CHECK_AREA
    if screens and check(pair, fitted.image_from_reference, coarse[-1]).confidence < _PROMISING:
        return NOTHING.verdict, None
    fitted = fit([pair], fitted, motion, [middle])
    return check(pair, fitted.image_from_reference), fitted


def _foci(start: Start, size: Size) -> Iterator[np.ndarray]:
    """Ever larger boxes around matches that huddle, as in a letterhead.

    Far from them the start may be off by whole rows, on which a fit of everything would settle.
    """
    if len(start.points) < _FEWEST_TO_GROW:
        return
    low, high = np.percentile(start.points, (10, 90), axis=0)
    centre, reach = (low + high) / 2, np.maximum(high - low, np.array(size) / 12) * 0.8
    if ((high - low) / size).min() > 0.3:
        return
    while (reach < np.abs(centre - np.array(size) / 2) + np.array(size) / 2).any():
        yield np.clip(centre + reach * (2 * UNIT_SQUARE - 1), -0.5, np.array(size) - 0.5)
        reach = reach * _GROWTH


def _restricted(start: Start, motion: Motion) -> np.ndarray:
    if motion == "homography":
        return start.image_from_reference
    targets = project(start.image_from_reference, start.points)
    if np.isnan(targets).any():
        raise NoOverlap
    return fit_affine_motion(start.points, targets, motion)
