"""From the network's belief to the quadrilateral that explains it best."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from ptl_cli.geometry.homography import Size, is_convex
from ptl_cli.geometry.straight import corners_between, fit_line, frame_sides, sides_of
from ptl_cli.rectification.page.network import CELLS, Belief, believe

_GRID = Size(CELLS, CELLS)
_CENTRES = np.indices(_GRID)[::-1].reshape(2, -1).T.astype(float)
_ANGLES = np.linspace(0, np.pi, 120, endpoint=False)
_NORMALS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_MOST_LINES = 8
_FAINTEST = 0.08  # belief in an outline that still counts
_STEPS = np.linspace(0.03, 0.97, 24)[:, None]
_FRAME_OUTLINE = 0.3  # what the frame's edge counts as, where it stands in for a side
_MIDDLE_MARGIN = 0.2
_CLOSER_MARGIN, _MOST_LOOKS = 0.25, 2
_OUTLINE_WEIGHT, _SURE = 0.6, 1.15  # in a merit, whose overlap counts up to 1


class Proposal(NamedTuple):
    corners: np.ndarray  # clockwise
    is_frame: np.ndarray  # for each side, from its corner to the next
    overlap: float  # with the area that is believed to be the page
    outline: np.ndarray  # the mean belief along each side
    cell: np.ndarray  # the width and height in pixels that one belief stood for
    first_look: float = 1.0  # the mean belief in it, when the whole picture was in view

    @property
    def merit(self) -> float:
        return float(self.overlap + _OUTLINE_WEIGHT * self.outline.mean())


def propose(rgb: np.ndarray, belief: Belief) -> Proposal | None:
    """The likeliest page, from the `belief` about the whole picture."""
    frame = np.array([(0, 0), Size.of(rgb)])
    found = [_looked_closer(rgb, _best(belief, frame))]
    if found[0] is None or found[0].merit < _SURE:
        # Clutter at the sides can merge with a small page, which is usually near the middle.
        middle = (frame + (frame[::-1] - frame) * _MIDDLE_MARGIN).astype(int)
        found.append(_looked_closer(rgb, _look(rgb, middle)))
    best = max(filter(None, found), key=lambda proposal: proposal.merit, default=None)
    if best is not None:
        # Close up, any patch looks a little like a page, so the first look has a say.
        centres = (_CENTRES + 0.5) * Size.of(rgb) / CELLS
        covered = _inside(sides_of(best.corners), centres).all(axis=0)
        first_look = belief.inside.ravel()[covered].sum() / max(covered.sum(), 1)
        best = best._replace(first_look=first_look)
    return best


def _looked_closer(rgb: np.ndarray, proposal: Proposal | None) -> Proposal | None:
    """That resolves what a first look cannot: a pile's top sheet, or a thin border."""
    for number in range(_MOST_LOOKS):
        if proposal is None:
            break
        ends = np.quantile(proposal.corners, [0, 1], axis=0)
        margin = _CLOSER_MARGIN * (ends[1] - ends[0]) + 8
        box = np.clip(ends + np.outer([-1, 1], margin), 0, Size.of(rgb)).astype(int)
        area = np.prod(box[1] - box[0])
        if area <= 0 or (number and area > 0.75 * np.prod(proposal.cell * CELLS)):
            break
        proposal = _look(rgb, box)
    return proposal if proposal and _ends_only_at_frame(proposal, Size.of(rgb)) else None


def _ends_only_at_frame(proposal: Proposal, size: Size) -> bool:
    """A page that runs out of a closer look, and not out of the picture, would be cut short."""
    starts = proposal.corners[proposal.is_frame]
    ends = np.roll(proposal.corners, -1, axis=0)[proposal.is_frame]
    return not _inside(frame_sides(size) - [0, 0, 1], (starts + ends) / 2).all(axis=0).any()


def _look(rgb: np.ndarray, box: np.ndarray) -> Proposal | None:
    (left, top), (right, bottom) = box
    return _best(believe(rgb[top:bottom, left:right]), box)


def _best(belief: Belief, box: np.ndarray) -> Proposal | None:
    """For a belief about the part of the picture between the two corners in `box`."""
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

    covered = _inside(lines, _CENTRES)[choices].all(axis=1).astype(np.float32)
    shared = covered @ inside
    overlap = shared / (covered.sum(axis=1) + inside.sum() - shared)
    is_frame = choices >= len(found)
    outline = np.where(is_frame, _FRAME_OUTLINE, _along_sides(belief.outline, corners))
    cell = (box[1] - box[0]) / CELLS
    best = (overlap + _OUTLINE_WEIGHT * outline.mean(axis=1)).argmax()
    in_pixels = (corners[best] + 0.5) * cell - 0.5 + box[0]
    return Proposal(in_pixels, is_frame[best], overlap[best], outline[best], cell)


def _inside(lines: np.ndarray, points: np.ndarray) -> np.ndarray:
    return lines[:, :2] @ points.T + lines[:, 2:] > 0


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
