"""Tangent distances from their definitions, in float64. It shares no code with the product."""

import numpy as np
from scipy import ndimage

RIDGE = 1e-3
CLASSIC = ("x-shift", "y-shift", "rotation", "scale", "stretch", "shear", "thickness")


def plane(image, sigma, names=CLASSIC, cut=0):
    """An (H, W[, C]) image's point, and an orthonormal basis of its tangents, as columns."""
    image = np.atleast_3d(image).astype(np.float64)
    smooth = ndimage.gaussian_filter(image, (sigma, sigma, 0), mode="nearest")
    gy, gx = (ndimage.correlate1d(smooth, [-0.5, 0, 0.5], axis, mode="nearest") for axis in (0, 1))
    y, x = (np.arange(side) - (side - 1) / 2 for side in image.shape[:2])
    y, x = y[:, None, None], x[:, None]
    tangents = {
        "x-shift": gx,
        "y-shift": gy,
        "rotation": y * gx - x * gy,
        "scale": x * gx + y * gy,
        "stretch": x * gx - y * gy,
        "shear": y * gx + x * gy,
        "x-perspective": x * (x * gx + y * gy),
        "y-perspective": y * (x * gx + y * gy),
        "thickness": np.hypot(gx, gy),
    }
    inner = tuple(slice(cut, side - cut) for side in image.shape[:2])
    columns = np.stack([tangents[name][inner].ravel() for name in names], axis=1)
    basis, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return smooth[inner].ravel(), basis[:, lengths > 1e-9]


def distance(first, second, variant):
    (x, ours), (y, theirs) = first, second
    if variant == "one-sided":
        squared = _least_squares(ours, y - x)
    elif variant == "mean":
        squared = (_least_squares(ours, y - x) + _least_squares(theirs, y - x)) / 2
    else:
        both = np.hstack([ours, theirs])
        penalty = np.sqrt(RIDGE) * np.eye(both.shape[1])
        squared = _least_squares(np.vstack([both, penalty]), np.r_[y - x, np.zeros(len(penalty))])
    return np.sqrt(squared / len(x))


def matrix(rows, columns, variant, sigma, **options):
    firsts, seconds = ([plane(image, sigma, **options) for image in s] for s in (rows, columns))
    return np.array([[distance(first, second, variant) for second in seconds] for first in firsts])


def _least_squares(system, target):
    return np.sum((target - system @ np.linalg.lstsq(system, target)[0]) ** 2)
