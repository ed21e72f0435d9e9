"""The named motions: their directions among a homography's parameters, and their units.

An amount is in coordinates that are centred on the image, where its longer side spans -1..1.
"""

import math
from typing import NamedTuple

import numpy as np

from ptl_cli.geometry.homography import Size, affine
from ptl_cli.geometry.jacobian import from_parameters
from ptl_cli.images.warp import warp_image
from ptl_cli.tangent.options import UNITS

_ENTRY = np.eye(8)
_STEPS = 2**30
_SPOKES = np.exp(2j * np.pi * np.arange(16) / 16)


class Motion(NamedTuple):
    direction: np.ndarray
    extent: float  # the amount that a sweep goes to


MOTIONS = {
    "x-shift": Motion(_ENTRY[2], 0.3),
    "y-shift": Motion(_ENTRY[5], 0.3),
    "rotation": Motion(_ENTRY[3] - _ENTRY[1], math.radians(30)),
    "scale": Motion(_ENTRY[0] + _ENTRY[4], 0.3),
    "stretch": Motion(_ENTRY[0] - _ENTRY[4], 0.3),
    "shear": Motion(_ENTRY[1] + _ENTRY[3], 0.3),
    "x-perspective": Motion(_ENTRY[6], 0.3),
    "y-perspective": Motion(_ENTRY[7], 0.3),
    "thickness": Motion(np.zeros(8), 0.09),  # no homography: light parts grow
}


def units_per_amount(name: str, size: Size) -> float:
    return {"px": max(size) / 2, "degrees": math.degrees(1), "%": 100}[UNITS[name]]


def moved(image: np.ndarray, name: str, amount: float, source: Size) -> np.ndarray:
    """The true motion of an (H, W, C) image whose proportions are `source`'s."""
    if name != "thickness":
        return flowed(image, MOTIONS[name].direction * amount, source)
    offsets = [0j, *(_SPOKES * amount), *(_SPOKES[::2] * amount / 2)]
    copies = [flowed(image, _ENTRY[2] * z.real + _ENTRY[5] * z.imag, source) for z in offsets]
    return np.max(copies, axis=0) if amount > 0 else np.min(copies, axis=0)


def flowed(image: np.ndarray, parameters: np.ndarray, source: Size) -> np.ndarray:
    """Moved by the 8 parameters' exponential: a tiny share of them, very many times."""
    centred = np.linalg.matrix_power(from_parameters(parameters / _STEPS), _STEPS)
    size = np.array(Size.of(image))
    to_pixels = affine(np.diag(size / source * max(source) / 2), (size - 1) / 2)
    matrix = to_pixels @ centred @ np.linalg.inv(to_pixels)
    return warp_image(image, matrix, fill=background_of(image[None]).tolist())


def background_of(images: np.ndarray) -> np.ndarray:
    """The usual colour at the edges of (n, H, W, C) images."""
    sides = images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]
    edges = np.concatenate(sides, axis=1).reshape(-1, images.shape[3])
    return np.partition(edges, len(edges) // 2, axis=0)[len(edges) // 2]
