"""Boxes that are clipped together, against the same boxes clipped one by one as polygons."""

import numpy as np
import pytest

from ptl_cli.distortion.settings import Distortion
from ptl_cli.geometry.homography import Size, affine
from ptl_cli.geometry.shapes import Move

SIZE = Size(80, 60)


@pytest.mark.parametrize("min_visible", [0.01, 0.3])
def test_many_boxes_move_as_each_does_alone(min_visible, rng):
    camera = Distortion(camera=[[-85, 85], [-70, 70], [-180, 180], [30, 120]], zoom=[0.5, 4])
    shifts = [affine(1, np.array(shift)) for shift in ((0, 0), (10, 0), (500, 0))]
    for matrix in [*camera.matrices(camera.poses(40), SIZE), *shifts]:
        boxes = np.sort(rng.integers(-10, 90, (20, 2, 2)), axis=1).reshape(-1, 4).astype(float)
        boxes[:, 2:] += 1
        boxes[0] = 0, 0, *SIZE
        move = Move(matrix, SIZE, SIZE, min_visible + 1e-4)
        alone = [np.zeros(4) if (one := move.box(box)) is None else one for box in boxes]
        np.testing.assert_allclose(move.boxes(boxes), alone, atol=1e-4)
