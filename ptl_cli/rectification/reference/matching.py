"""Pairing two images' features."""

from functools import partial

import numpy as np

from ptl_cli.parallel import map_or_raise
from ptl_cli.rectification.reference.features import Features

_RATIO = 0.85  # of the best match's distance to that of the best one elsewhere
_CHUNK = 512
_MOST_COMPARED = 1000


def match(first: Features, second: Features) -> tuple[Features, Features]:
    """The features that match, side by side: most distinctive first, and no spot twice."""
    if min(len(first.points), len(second.points)) < 2:
        return first.subset(np.arange(0)), second.subset(np.arange(0))
    chunks = np.split(first.descriptors, range(_CHUNK, len(first.points), _CHUNK))
    nearest = list(map_or_raise(partial(_nearest, others=second), chunks))
    partners, ratios = map(np.concatenate, zip(*nearest, strict=True))
    order = np.argsort(ratios, kind="stable")[: np.count_nonzero(ratios < _RATIO)]
    for features, index in ((first, np.arange(len(partners))), (second, partners)):
        cells = np.round(features.points[index[order]] / (3 * features.pixel)) @ (1, 2**20)
        order = order[np.sort(np.unique(cells, return_index=True)[1])]
    return first.subset(order), second.subset(partners[order])


def most_consistent(first: Features, second: Features, count: int) -> np.ndarray:
    """Which matches best agree with one another, for when too few are right for RANSAC to find.

    From a right match, another lies the same way off in both images, measured in the feature's
    own frame. The leading eigenvector of that agreement picks out the largest such group.
    """
    offsets = []
    for features in (first, second):
        points, frames = features.points[:_MOST_COMPARED], features.frames[:_MOST_COMPARED]
        seen = np.linalg.inv(frames) @ (points.T - points[:, :, None])
        offsets.append(seen[:, 0] + 1j * seen[:, 1])
    ours, theirs = offsets
    agrees = np.abs(ours - theirs) < 0.22 * (np.abs(ours) + np.abs(theirs))
    agreement, support = (agrees & agrees.T).astype(np.float32), np.ones(len(agrees), np.float32)
    for _ in range(12):
        support += agreement @ support
        support /= support.max()
    return np.argsort(-support, kind="stable")[:count]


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
