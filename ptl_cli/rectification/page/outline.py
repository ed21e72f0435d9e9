"""A page's outline: proposed by the network, then fitted to the edges themselves."""

from typing import NamedTuple

import numpy as np

from ptl_cli.geometry.homography import Size, is_convex, project
from ptl_cli.geometry.polygons import area
from ptl_cli.geometry.straight import corners_between, sides_of
from ptl_cli.rectification.page.edges import Edge, fit_edge
from ptl_cli.rectification.page.hidden import with_hidden_sides
from ptl_cli.rectification.page.proposal import Proposal
from ptl_cli.rectification.photo import Photo

_REACH = 1.2  # of the network's cells: how far from its side the edge may be
_LEAST_CONFIDENCE, _LESS_IN_VIEW = 0.42, 0.15
_PLAINLY_SEEN, _UNMISTAKABLE = 0.85, 0.95
_RAGGED = 0.014  # scatter of edge points over the page's size, at which confidence halves
_LEAST_SHARE = 0.01  # of the frame


class Outline(NamedTuple):
    corners: np.ndarray  # in the full image, clockwise from the top left
    confidence: float
    doubt: float  # of its right angles, in radians
    is_cut_off: bool


def fit_outline(photo: Photo, proposal: Proposal) -> Outline | None:
    """None unless two opposite sides are in view, and the picture bears them out."""
    is_open = proposal.is_frame
    if (is_open & np.roll(is_open, 1)).any():
        return None
    cells = np.linalg.norm(sides_of(proposal.corners)[:, :2] * proposal.cell, axis=1)
    edges = _fit_edges(photo.rgb, proposal.corners, np.maximum(_REACH * cells, 3))
    confidence = _confidence(proposal, edges)
    if confidence < _LEAST_CONFIDENCE + _LESS_IN_VIEW * is_open.any():
        return None

    sides = np.array([edge.line for edge in edges])
    sides[is_open] = sides_of(proposal.corners)[is_open]
    if not _is_plausible(corners_between(sides), photo.small_camera.size):
        return None
    if is_open.any():
        sides = with_hidden_sides(photo, sides, is_open)
    corners = project(photo.full_from_small, corners_between(sides))
    if not _is_plausible(corners, photo.camera.size):
        return None
    closer = _fit_edges(photo.pixels, corners, np.full(4, 3.0 * photo.shrink))
    sides = np.where(is_open[:, None], sides_of(corners), [edge.line for edge in closer])
    scatter = np.mean([edge.scatter for edge in closer]) / np.sqrt(area(corners))
    corners, doubt = _from_top_left(corners_between(sides)), float(10 * scatter + 0.002)
    return Outline(corners, confidence, doubt, bool(is_open.any()))


def _confidence(proposal: Proposal, edges: list[Edge]) -> float:
    shown = ~proposal.is_frame
    # A page that is cut off has fewer sides to go by, so the weakest one decides.
    belief = proposal.outline.mean() if shown.all() else proposal.outline[shown].min()
    measures = np.array([(edge.support, edge.scatter) for edge in edges])
    support, scatter = measures[shown].mean(axis=0)
    straightness = 1 / (1 + scatter**2 / (_RAGGED**2 * max(area(proposal.corners), 1)))
    if proposal.first_look > _UNMISTAKABLE:  # then ragged edges are only bent or blurred
        straightness = 1
    at_first = min(proposal.first_look / _PLAINLY_SEEN, 1) ** 2
    return float(proposal.overlap * np.sqrt(belief * support) * straightness * at_first)


def _fit_edges(pixels: np.ndarray, corners: np.ndarray, reaches: np.ndarray) -> list[Edge]:
    ends = zip(corners, np.roll(corners, -1, axis=0), reaches, strict=True)
    return [fit_edge(pixels, *side) for side in ends]


def _is_plausible(corners: np.ndarray, size: Size) -> bool:
    is_near = (np.abs(corners / size - 0.5) < 1.5).all()
    least = _LEAST_SHARE * size.width * size.height
    return bool(is_near and is_convex(corners) and area(corners) > least)


def _from_top_left(corners: np.ndarray) -> np.ndarray:
    """So that the result is turned as little as possible."""
    normals = sides_of(corners)[:, :2]
    down = normals[:, 1] - np.roll(normals[:, 1], 2)
    return np.roll(corners, -int(down.argmax()), axis=0)
