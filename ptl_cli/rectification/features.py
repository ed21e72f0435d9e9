"""RootSIFT features, from an image as it is and from simulated tilts of it, and their matches."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from ptl_cli.geometry.homography import Size, affine, frame_corners, project
from ptl_cli.geometry.warp import resize_matrix
from ptl_cli.rectification.prepared import Prepared
from ptl_cli.rectification.threads import side_by_side

_RATIO = 0.85  # of the best match's distance to that of the best one elsewhere
_CHUNK = 512
_PIXELS_A_FEATURE = 100


class Features(NamedTuple):
    points: np.ndarray  # (n, 2), in the full image's pixels
    descriptors: np.ndarray  # (n, 128), of unit length
    pixel: float  # the size of the pixels that they were found in


def find_features(images: Sequence[Prepared], side: int, tilts: Sequence[float]) -> list[Features]:
    """At about `side` px, seen from each of `tilts`: 1 is head-on, and 2 halves one direction."""
    # The stronger a tilt, the less it can be turned before features stop matching.
    views = [
        (tilt, angle)
        for tilt in tilts
        for angle in np.linspace(0, np.pi, 1 if tilt == 1 else round(2.5 * tilt), endpoint=False)
    ]
    scales = [min(side * math.sqrt(0.75 / math.prod(one.size)), 0.5**one.finest) for one in images]
    jobs = [
        (one, scale, *view) for one, scale in zip(images, scales, strict=True) for view in views
    ]
    # SIFT spreads poorly over threads by itself.
    found = iter(side_by_side(lambda job: job[0].remember(job[1:], partial(_detect, *job)), jobs))
    joined = [map(np.concatenate, zip(*islice(found, len(views)), strict=True)) for _ in images]
    return [
        Features(points, descriptors, 1 / scale)
        for (points, descriptors), scale in zip(joined, scales, strict=True)
    ]


def match(first: Features, second: Features) -> tuple[np.ndarray, np.ndarray]:
    """Matching points in both, most distinctive first, and no point twice."""
    if min(len(first.points), len(second.points)) < 2:
        return np.empty((0, 2)), np.empty((0, 2))
    chunks = np.split(first.descriptors, range(_CHUNK, len(first.points), _CHUNK))
    nearest = side_by_side(partial(_nearest, others=second), chunks)
    partners, ratios = map(np.concatenate, zip(*nearest, strict=True))
    order = np.argsort(ratios, kind="stable")[: np.count_nonzero(ratios < _RATIO)]
    for features, index in ((first, np.arange(len(partners))), (second, partners)):
        cells = np.round(features.points[index[order]] / (3 * features.pixel)) @ (1, 2**20)
        order = order[np.sort(np.unique(cells, return_index=True)[1])]
    return first.points[order], second.points[partners[order]]


def _nearest(descriptors: np.ndarray, others: Features) -> tuple[np.ndarray, np.ndarray]:
    """Each one's best match, and its distance over that of the best match somewhere else.

    Tilted views find one spot several times, and those twins must not count as rivals.
    """
    similarity = descriptors @ others.descriptors.T
    rows = np.arange(len(descriptors))
    best = similarity.argmax(axis=1)
    closeness, rival = similarity[rows, best], np.zeros(len(rows), np.float32)
    similarity[rows, best] = -1
    for _ in range(6):
        following = (similarity if len(rows) == len(best) else similarity[rows]).argmax(axis=1)
        rival[rows], similarity[rows, following] = similarity[rows, following], -1
        apart = np.abs(others.points[following] - others.points[best[rows]]).max(axis=1)
        rows = rows[apart < 6 * others.pixel]
    return best, np.sqrt(np.maximum(1 - closeness, 0) / np.maximum(1 - rival, 1e-6))


def _detect(
    prepared: Prepared, scale: float, tilt: float, angle: float
) -> tuple[np.ndarray, np.ndarray]:
    cos, sin = math.cos(angle), math.sin(angle)
    turn = np.array([[cos, -sin], [sin, cos]]) * scale
    placed = frame_corners(prepared.size) @ turn.T
    turned = affine(turn, -0.5 - placed.min(axis=0))
    size = Size(*np.maximum(np.ptp(placed, axis=0).round(), 1).astype(int).tolist())
    grey, valid = prepared.render(turned, size, turn)
    if tilt > 1:
        narrow = Size(max(round(size.width / tilt), 1), size.height)
        grey = cv2.GaussianBlur(grey, (0, 1), 0.6 * tilt)
        grey, valid = cv2.resize(grey, narrow), cv2.resize(valid, narrow)
        turned = resize_matrix(size, narrow) @ turned
    stretched = (grey - prepared.darkest) * (255 / max(prepared.contrast, 1e-12))
    sift = cv2.SIFT.create(
        grey.size // _PIXELS_A_FEATURE + 100, contrastThreshold=0.02, enable_precise_upscale=True
    )
    inner = cv2.erode(valid, np.ones((5, 5))) == 255
    keypoints, descriptors = sift.detectAndCompute(
        stretched.clip(0, 255).astype(np.uint8), inner.view(np.uint8)
    )
    if not keypoints:
        return np.empty((0, 2)), np.empty((0, 128), np.float32)
    points = project(np.linalg.inv(turned), np.asarray(cv2.KeyPoint.convert(keypoints), float))
    return points, np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1))
