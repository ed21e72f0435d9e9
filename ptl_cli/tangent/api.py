"""Tangent distances, for NumPy arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ptl_cli.geometry.homography import Size
from ptl_cli.images.picture import with_channels
from ptl_cli.tangent.arrays import as_image, as_images, check_scales
from ptl_cli.tangent.memory import check_matrix_fits
from ptl_cli.tangent.options import DistanceOptions, Variant
from ptl_cli.tangent.pairwise import Metric
from ptl_cli.tangent.space import Space


def tangent_distance(
    a: ArrayLike,
    b: ArrayLike,
    variant: Variant = "mean",
    tangents: str | Sequence[str] = "classic",
    smooth: float | None = None,
    *,
    size: int | None = None,
    margin: float | None = None,
) -> float:
    """Between two (H, W) or (H, W, C) images. See `pairwise_tangent_distances`."""
    pair = as_image(a, "a")[None], as_image(b, "b")[None]
    matrix = pairwise_tangent_distances(*pair, variant, tangents, smooth, size=size, margin=margin)
    return matrix.item()


def pairwise_tangent_distances(
    a: ArrayLike,
    b: ArrayLike | None = None,
    variant: Variant = "mean",
    tangents: str | Sequence[str] = "classic",
    smooth: float | None = None,
    *,
    size: int | None = None,
    margin: float | None = None,
) -> np.ndarray:
    """What is left of the difference between images once small moves have been allowed for.

    Args:
        a, b: (n, H, W) or (n, H, W, C), and likewise m, of any size; `b` is `a` by default.
            Integers are scaled to 0..1, and floats are taken as they are.
        variant: "one-sided" moves `a` alone, "mean" each in turn, and "two-sided" both at once.
        tangents: "classic", "projective", "all", or names such as "rotation,scale".
        smooth: the Gaussian's sigma, in working pixels. By default 1 at 32 px, and 0.71 at 16.
        size: larger images are reduced to this many pixels along each side. By default 32.
        margin: the share left out at each edge. By default 0.1 for images over 32 px, else 0.

    Returns:
        (n, m) float32, the root mean square over pixel values.
    """
    options = DistanceOptions(variant, tangents, smooth, size, margin)
    first = as_images(a, "a")
    second = first if b is None or b is a else as_images(b, "b")
    check_matrix_fits(len(first), len(second))
    space, rows, columns = in_one_space(first, second, options)
    return Metric(space, variant).matrix(rows, columns)


def in_one_space(
    first: np.ndarray, second: np.ndarray, options: DistanceOptions
) -> tuple[Space, np.ndarray, np.ndarray]:
    """Two batches at one size, and in colour if either is."""
    space = Space.for_sizes([Size.of(first[0]), Size.of(second[0])], options)
    rows = space.fitted(first)
    columns = rows if second is first else space.fitted(second)
    check_scales(rows, columns)
    channels = max(rows.shape[3], columns.shape[3])
    return space, with_channels(rows, channels), with_channels(columns, channels)
