"""From the network's belief to the quadrilateral that explains it best."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from ptl_cli.geometry.homography import Size, is_convex, project
from ptl_cli.geometry.straight import corners_between, fit_line, frame_sides
from ptl_cli.geometry.warp import resize_matrix
from ptl_cli.rectification.page.network import CELLS, Belief, believe

_GRID = Size(CELLS, CELLS)
_CENTRES = np.indices(_GRID)[::-1].reshape(2, -1).T.astype(float)
_ANGLES = np.linspace(0, np.pi, 120, endpoint=False)
_NORMALS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_MOST_LINES = 8
_FAINTEST = 0.08  # belief in an outline that still counts
_STEPS = np.linspace(0.03, 0.97, 24)[:, None]
_FRAME_OUTLINE = 0.3  # what the frame's edge counts as, where it stands in for a side
_CLOSER_MARGIN, _MOST_LOOKS = 0.2, 2


class Proposal(NamedTuple):
    corners: np.ndarray  # clockwise
    is_frame: np.ndarray  # for each side, from its corner to the next
    overlap: float  # with the area that is believed to be the page
    outline: np.ndarray  # the mean belief along each side
    cell: np.ndarray  # the width and height in pixels that one belief stood for


def propose(rgb: np.ndarray) -> tuple[Proposal | None, float]:
    """The likeliest page, and the share of the picture that seems to be paper."""
    belief, size = believe(rgb), Size.of(rgb)
    proposal, seen = _best(belief, size), np.prod(size)
    # Closer looks resolve what the first could not: a pile's top sheet, or a thin border.
    for number in range(_MOST_LOOKS):
        if proposal is None:
            break
        low, high = proposal.corners.min(axis=0), proposal.corners.max(axis=0)
        margin = _CLOSER_MARGIN * (high - low) + 8
        low, high = (np.clip(end, 0, size).astype(int) for end in (low - margin, high + margin))
        if not (high > low).all() or (number and np.prod(high - low) > 0.75 * seen):
            break
        closer, seen = rgb[low[1] : high[1], low[0] : high[0]], np.prod(high - low)
        proposal = _best(believe(closer), Size.of(closer))
        proposal = proposal and proposal._replace(corners=proposal.corners + low)
    return proposal, float(belief.inside.mean())


def _best(belief: Belief, size: Size) -> Proposal | None:
    inside = belief.inside.ravel()
    if inside.max() < 0.5:
        return None
    found = _lines(belief.outline.ravel())
    lines = np.vstack([*found, frame_sides(_GRID)])
    centre = np.append(np.average(_CENTRES, axis=0, weights=inside**4), 1)
    lines *= np.where(lines @ centre < 0, -1, 1)[:, None]
    clockwise = np.argsort(np.arctan2(lines[:, 1], lines[:, 0]))
    choices = np.array(list(combinations(clockwise, 4)))
    corners = corners_between(lines[choices])
    possible = is_convex(corners) & (np.abs(corners - CELLS / 2) < 1.1 * CELLS).all(axis=(1, 2))
    choices, corners = choices[possible], corners[possible]
    if not len(choices):
        return None

    within = lines[:, :2] @ _CENTRES.T + lines[:, 2:] > 0
    covered = within[choices].all(axis=1).astype(np.float32)
    shared = covered @ inside
    overlap = shared / (covered.sum(axis=1) + inside.sum() - shared)
    is_frame = choices >= len(found)
    outline = np.where(is_frame, _FRAME_OUTLINE, _along_sides(belief.outline, corners))
    best = (overlap + 0.3 * outline.mean(axis=1)).argmax()
    in_pixels = project(resize_matrix(_GRID, size), corners[best])
    return Proposal(in_pixels, is_frame[best], overlap[best], outline[best], np.divide(size, CELLS))


def _lines(outline: np.ndarray) -> list[np.ndarray]:
    """By Hough's votes, the strongest first."""
    points, unused = _CENTRES[outline > _FAINTEST], outline[outline > _FAINTEST] ** 2
    offsets = np.rint(points @ _NORMALS).astype(int)
    bins = (offsets + CELLS) * len(_ANGLES) + np.arange(len(_ANGLES))
    lines: list[np.ndarray] = []
    while len(lines) < _MOST_LINES and unused.any():
        votes = np.bincount(bins.ravel(), unused.repeat(len(_ANGLES)))
        if votes.max() < 0.4:
            break
        offset, angle = divmod(votes.argmax(), len(_ANGLES))
        line = np.append(_NORMALS[:, angle], CELLS - offset)
        for _ in range(4):
            line = fit_line(points, unused * np.exp(-((points @ line[:2] + line[2]) ** 2)))
        unused[np.abs(points @ line[:2] + line[2]) < 1.3] = 0
        lines.append(line)
    return lines


def _along_sides(outline: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """(n, 4) means, over what the frame shows of each side."""
    sides = np.roll(corners, -1, axis=1) - corners
    cells = np.rint(corners[:, :, None] + _STEPS * sides[:, :, None]).astype(int)
    shown = ((cells >= 0) & (cells < CELLS)).all(axis=-1)
    x, y = np.moveaxis(cells.clip(0, CELLS - 1), -1, 0)
    return (outline[y, x] * shown).sum(axis=-1) / np.maximum(shown.sum(axis=-1), len(_STEPS) / 3)
