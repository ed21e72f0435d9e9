"""Holding part of a set out, without leaks."""

import hashlib

import numpy as np

from ptl_cli.datasets.dataset import Split

_MOST_OVERSHOOT = 1.5


def hold_out(labels: np.ndarray, groups: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Mark about `share` of each class: never part of a group, nor most of a class."""
    rng = np.random.default_rng(seed)
    labels = np.unique(labels, return_inverse=True)[1]
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(sizes)[:-1])
    totals = np.bincount(labels)
    wanted = np.maximum(np.rint(totals * share), 1)
    taken, held = np.zeros_like(totals), np.zeros(len(labels), bool)

    def take_if_within(group: int, most: np.ndarray) -> None:
        added = np.bincount(labels[members[group]], minlength=len(totals))
        if (taken + added <= np.minimum(most, totals - 1))[added > 0].all():
            taken[:] += added
            held[members[group]] = True

    for label in range(len(totals)):
        candidates = rng.permutation(np.flatnonzero(labels[firsts] == label))
        for group in candidates:
            if taken[label] < wanted[label]:
                take_if_within(group, _MOST_OVERSHOOT * wanted)
        if len(candidates) and not taken[label]:  # all are too large, and one is better than none
            take_if_within(candidates[sizes[candidates].argmin()], totals // 2)
    return held


def digest(pixels: np.ndarray) -> int:
    """Equal for identical pixels, whatever file or array they came from."""
    hashed = hashlib.sha1(np.ascontiguousarray(pixels).data, usedforsecurity=False)
    return int.from_bytes(hashed.digest()[:8], signed=True)


def original_numbers(split: Split) -> np.ndarray:
    """A number for each image, shared by copies of one original and by identical images."""
    if split.sources is not None:
        return split.sources
    first_seen: dict[int, int] = {}
    return np.array([first_seen.setdefault(digest(one), i) for i, one in enumerate(split.images)])
