"""Between the two conventions for a matrix.

Users' matrices map input pixels to output pixels. A layer's theta maps output to input, and both
frames span -1..1, as with `align_corners=False`.
"""

import numpy as np

from ptl_cli.geometry.homography import Size, pixels_from_unit, rescaled

_UNIT_FROM_SIGNED = np.array([[0.5, 0, 0.5], [0, 0.5, 0.5], [0, 0, 1]])


def matrix_from_theta(theta: np.ndarray, input_size: Size, output_size: Size) -> np.ndarray:
    """`theta` is (..., 3, 3). A collapsed view has no inverse, and gets the pseudo-inverse."""
    inverse = np.linalg.pinv(theta)
    return rescaled(_pixels(output_size) @ inverse @ np.linalg.inv(_pixels(input_size)))


def source_from_output(theta: np.ndarray, input_size: Size, output_size: Size) -> np.ndarray:
    """`theta` in pixels: where in the input each output pixel is taken from."""
    return _pixels(input_size) @ theta @ np.linalg.inv(_pixels(output_size))


def theta_from_matrix(matrix: np.ndarray, input_size: Size, output_size: Size) -> np.ndarray:
    inverse = np.linalg.inv(matrix)
    return rescaled(np.linalg.inv(_pixels(input_size)) @ inverse @ _pixels(output_size))


def _pixels(size: Size) -> np.ndarray:
    return pixels_from_unit(size) @ _UNIT_FROM_SIGNED
