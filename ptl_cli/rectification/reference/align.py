"""Finding the matrix between an image and its reference, with either solver."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ptl_cli.geometry.homography import frame_corners, project, resize_matrix
from ptl_cli.parallel import one_blas_thread
from ptl_cli.rectification.options import FitOptions, Motion
from ptl_cli.rectification.reference.gauss_newton import fit, level_areas
from ptl_cli.rectification.reference.overlay import NoOverlap, Pair
from ptl_cli.rectification.reference.search import NOTHING, Alignment, rank, search, whole_area
from ptl_cli.rectification.reference.verdict import CHECK_AREA, check

_SCOUTS = 8  # pairs that are aligned one by one, to start a shared fit
_JOINT_PAIRS = 256  # more would not sharpen a shared fit


@one_blas_thread()
def align(candidates: Sequence[Pair], options: FitOptions) -> Alignment:
    """The best of the candidates, which pair one image with each page of a reference."""
    found = search(candidates, options.motion)
    return replace(_finish([candidates[found.choice]], found, options), choice=found.choice)


@one_blas_thread()
def align_shared(pairs: Sequence[Pair], options: FitOptions) -> Alignment:
    """One matrix for all the pairs, whose images have one size and whose references have one."""
    scouts = [search([pair], options.motion) for pair in pairs[:_SCOUTS]]
    aligned = [(scout, scout.fit) for scout in scouts if scout.fit and scout.verdict.aligned]
    found = max(scouts, key=rank)
    if aligned:  # the one that is nearest to the others
        inner = frame_corners(pairs[0].reference.size) / 2 + np.array(pairs[0].reference.size) / 4
        corners = np.nan_to_num([project(one.image_from_reference, inner) for _, one in aligned])
        found = aligned[np.abs(corners[:, None] - corners).sum(axis=(1, 2, 3)).argmin()][0]
    return _finish(pairs, found, options)


def _finish(pairs: Sequence[Pair], found: Alignment, options: FitOptions) -> Alignment:
    if options.solver == "adam":
        return _train(pairs, found, options.stack)
    return _polish(pairs[:_JOINT_PAIRS], found, options.motion)


def _polish(pairs: Sequence[Pair], found: Alignment, motion: Motion) -> Alignment:
    """Carry a fit that passed its check on to the finest level."""
    if not (found.fit and found.verdict.aligned):
        return found
    with suppress(NoOverlap):
        finest = whole_area(pairs[0], found.fit.image_from_reference)
        areas = level_areas(min(CHECK_AREA, finest), finest)
        return replace(found, fit=fit(pairs, found.fit, motion, areas, exact=True))
    return found


def _train(pairs: Sequence[Pair], found: Alignment, stack: int) -> Alignment:
    """From new layers, as in the paper; and if that is too far to go, from what was `found`."""
    from ptl_cli.rectification.reference.adam import train_layers

    starts = [resize_matrix(pairs[0].reference.size, pairs[0].image.size)]
    if found.fit and found.verdict.aligned:
        starts.append(found.fit.image_from_reference)
    best = NOTHING
    for start in starts:
        trained = train_layers(pairs, start, stack)
        verdicts = [check(pair, trained.image_from_reference) for pair in pairs[:_SCOUTS]]
        typical = sorted(verdicts, key=lambda verdict: verdict.confidence)[len(verdicts) // 2]
        best = max(Alignment(typical, trained), best, key=rank)
        if best.verdict.conclusive:
            break
    return best
