"""Which images belong together, and so must stay on one side of a split."""

import posixpath
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import cv2
import numpy as np

from ptl_cli.errors import InputError
from ptl_cli.parallel import slices

SKETCH_SIDE = 12
_CORRELATIONS = (0.9, 0.95, 0.98, 0.995)  # between the sketches of near-duplicates, loosest first
_LONGEST_BURST, _MOST_VIEWS = 50, 20
_BLOCK, _REACH = 512, 4096  # images compared at a time, and how far apart in name order
Links = np.ndarray  # (2, n): pairs of rows


def sketch(pixels: np.ndarray) -> np.ndarray:
    """An (H, W, C) image in a few grey values, too coarse to notice noise or a small move."""
    step = max(min(pixels.shape[:2]) // 300, 1)
    small = cv2.resize(
        pixels[::step, ::step], (SKETCH_SIDE, SKETCH_SIDE), interpolation=cv2.INTER_AREA
    )
    grey = np.nan_to_num(np.atleast_3d(small).mean(axis=2).ravel(), posinf=0, neginf=0)
    grey -= grey.mean()
    return (grey / (np.linalg.norm(grey) + 1e-20)).astype(np.float16)


def related(
    names: Sequence[str],
    origins: Sequence[Hashable],
    digests: np.ndarray,
    sketches: np.ndarray | None,
    labels: np.ndarray,
    pattern: str | None,
) -> np.ndarray:
    """Return a number for each image, shared by copies, near-duplicates and files named alike.

    Args:
        names: the images' files; or none, for a set of arrays.
        origins: equal for the pages of one file, and for copies of one original.
        pattern: what `--group` gives, in place of the guess from the names' stems.
    """
    links = [sharing(origins), sharing(digests.tolist())]
    if pattern is not None:
        links.append(sharing(by_pattern(names, pattern)))
    elif names:
        originals = list(dict.fromkeys(map(str, origins)))  # a copy's number hides its stem
        stems = dict(zip(originals, by_stem(originals), strict=True))
        links.append(sharing(stems[str(origin)] for origin in origins))
    if sketches is not None:
        links.append(near_duplicates(sketches, labels))
    return joined(links, len(digests))


def by_pattern(names: Sequence[str], pattern: str) -> list[Hashable]:
    """What `pattern`, or its first group, matches in each file's name."""
    matches = [re.search(pattern, name.rpartition("/")[2]) for name in names]
    if not any(matches):
        raise InputError(f"--group {pattern} matches no file's name, such as {names[0]}")
    return [match[min(match.re.groups, 1)] if match else row for row, match in enumerate(matches)]


def by_stem(names: Sequence[str]) -> list[Hashable]:
    """IMG_1.jpg with IMG_1_flip.jpg, and 17_front.jpg with 17_side.jpg."""
    bare = [posixpath.splitext(name)[0] for name in names]
    present = set(bare)

    def original(name: str) -> str:
        starts = (name[: gap.start()] for gap in re.finditer(r"[-_ .(]", name))
        return next(filter(present.__contains__, starts), name)

    originals = _unless_common(bare, list(map(original, bare)), most=len(names))
    stems = [re.sub(r"[-_ ][^-_ /]*$", "", name) for name in originals]
    return list(_unless_common(originals, stems, most=_MOST_VIEWS))


def sharing(keys: Iterable[Hashable]) -> Links:
    first_seen: dict[Hashable, int] = {}
    return np.array([(row, first_seen.setdefault(key, row)) for row, key in enumerate(keys)]).T


def near_duplicates(sketches: np.ndarray, labels: np.ndarray) -> Links:
    """Within each class, by the loosest test that does not chain most of it together.

    Digits or signs of one class all look alike, and need a stricter one than photos.
    """
    found = []
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        links, correlations = _most_alike(sketches, rows)
        for least in _CORRELATIONS:
            close = links[:, correlations > least]
            if np.bincount(joined([close], len(rows))).max() <= max(len(rows) / 2, _LONGEST_BURST):
                break
        found.append(rows[close])
    return np.hstack(found)


def joined(links: Sequence[Links], count: int) -> np.ndarray:
    """A number for each row, shared by those that links connect."""
    leaders = list(range(count))

    def leader(row: int) -> int:
        while leaders[row] != row:
            leaders[row] = leaders[leaders[row]]
            row = leaders[row]
        return row

    for pair in np.hstack(links).T.tolist():
        first, second = sorted(map(leader, pair))
        leaders[second] = first
    return np.array([leader(row) for row in range(count)])


def _most_alike(sketches: np.ndarray, rows: np.ndarray) -> tuple[Links, np.ndarray]:
    """Each one's best match among those before it and among those after, which links a burst."""
    links, correlations = [], []
    for block in slices(len(rows), _BLOCK):
        own = np.arange(block.start, block.stop)
        others = np.arange(max(block.start - _REACH, 0), min(block.stop + _REACH, len(rows)))
        first, second = (sketches[rows[some]].astype(np.float32) for some in (own, others))
        alike = first @ second.T
        for side in (others < own[:, None], others > own[:, None]):
            on_side = alike * side
            links.append([own, others[on_side.argmax(axis=1)]])
            correlations.append(on_side.max(axis=1))
    return np.hstack(links), np.concatenate(correlations)


def _unless_common(names: list[str], stems: list[str], most: int) -> list[str]:
    """Each name's stem; but IMG_1 does not go with IMG_2, as most of their folder is named so."""
    folders = list(map(posixpath.dirname, names))
    in_folder, in_stem = Counter(folders), Counter(stems)
    return [
        stem if in_stem[stem] <= min(in_folder[folder] / 2, most) else name
        for name, folder, stem in zip(names, folders, stems, strict=True)
    ]
