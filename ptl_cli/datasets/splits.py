"""Holding part of a set out, without leaks."""

import hashlib

import numpy as np

from ptl_cli.datasets.dataset import Split


def hold_out(labels: np.ndarray, groups: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Mark about `share` of each class's groups: never part of a group, nor a whole class."""
    rng = np.random.default_rng(seed)
    names, firsts = np.unique(groups, return_index=True)
    held = []
    for label in np.unique(labels):
        candidates = rng.permutation(names[labels[firsts] == label])
        count = min(max(round(len(candidates) * share), 1), len(candidates) - 1)
        held.append(candidates[:count])
    return np.isin(groups, np.concatenate(held))


def find_sources(split: Split) -> np.ndarray:
    """A number for each image, shared by copies of one original and by identical images."""
    if split.sources is not None:
        return split.sources
    first_seen: dict[bytes, int] = {}
    digests = (
        hashlib.sha1(image.tobytes(), usedforsecurity=False).digest() for image in split.images
    )
    return np.array([first_seen.setdefault(digest, i) for i, digest in enumerate(digests)])
