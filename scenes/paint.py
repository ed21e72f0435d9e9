"""Random colours and shapes, drawn on uint8 RGB canvases."""

import cv2
import numpy as np

SQUARE = np.float32([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
_BITS = 4  # of a pixel's fraction, when drawing


def pick(rng, options, weights=None):
    chances = None if weights is None else np.divide(weights, sum(weights))
    return options[rng.choice(len(options), p=chances)]


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def colour(rng, low=0, high=255):
    """Mostly near grey, as real things are."""
    tint = rng.normal(0, pick(rng, [4, 18, 60]), 3)
    return (rng.uniform(low, high) + tint).clip(0, 255).tolist()


def vivid(rng):
    return rng.uniform(0, 255, 3).tolist()


def flat(size, tone):
    width, height = size
    return cv2.resize(np.uint8([[np.clip(tone, 0, 255)]]), (width, height), interpolation=0)


def clouds(rng, size, across, down=None):
    """Smooth noise of about unit strength, with that many bumps across and down."""
    cells = rng.standard_normal((int(down or across) + 1, int(across) + 1), np.float32)
    return cv2.resize(cells, size, interpolation=cv2.INTER_CUBIC)


def shaded(canvas, gain):
    return cv2.multiply(canvas, cv2.merge([gain] * 3), dtype=cv2.CV_8U)


def turned(points, angle):
    cos, sin = np.cos(angle), np.sin(angle)
    return points @ np.array([[cos, sin], [-sin, cos]])


def through(matrix, points):
    return cv2.perspectiveTransform(np.float64(points)[None], matrix)[0]


def polygon(canvas, points, tone):
    cv2.fillPoly(canvas, [_fixed(points)], tone, cv2.LINE_AA, _BITS)


def stroke(canvas, points, tone, thickness, closed=False):
    width = max(round(thickness), 1)
    cv2.polylines(canvas, [_fixed(points)], closed, tone, width, cv2.LINE_AA, _BITS)


def ellipse(centre, radii, angle=0.0):
    around = np.linspace(0, 2 * np.pi, 28, endpoint=False)
    return centre + turned(np.column_stack([np.cos(around), np.sin(around)]) * radii, angle)


def wander(rng, start, step, count):
    """A smooth random path."""
    heading = rng.uniform(0, 7) + np.cumsum(np.convolve(rng.normal(0, 0.5, count), np.ones(5) / 5))
    return start + step * np.cumsum(np.column_stack([np.cos(heading), np.sin(heading)]), axis=0)


def _fixed(points):
    return np.int32(np.clip(points, -2e4, 2e4) * 2**_BITS)


def clipped_view(view, points):
    """Through `view`, with any points behind the camera pulled in front of it."""
    mapped = np.column_stack([points, np.ones(len(points))]) @ view.T
    return mapped[:, :2] / np.maximum(mapped[:, 2:], 0.05)
