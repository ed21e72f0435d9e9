"""The outline of a picture that software warped onto one flat colour, which needs no network."""

import cv2
import numpy as np

from ptl_cli.geometry.homography import is_convex
from ptl_cli.rectification.page.proposal import Proposal

_SAME = 8  # of 255
_LEAST_RIM = 0.5  # of the frame's outermost pixels that have the colour


def silhouette(rgb: np.ndarray) -> Proposal | None:
    rim = np.concatenate([rgb[0], rgb[-1], rgb[:, 0], rgb[:, -1]])
    fill = np.median(rim, axis=0)
    if (np.abs(rim - fill) <= 1).all(axis=1).mean() < _LEAST_RIM:
        return None
    differs = 255 - cv2.inRange(rgb, fill - _SAME, fill + _SAME)
    differs = cv2.medianBlur(differs, 3)  # without JPEG's specks
    contours = cv2.findContours(differs, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    hull = cv2.convexHull(np.concatenate(contours)) if contours else np.empty((0, 1, 2))
    if len(hull) < 4:
        return None
    corners = cv2.approxPolyN(hull.astype(np.float32), 4).reshape(-1, 2)
    if len(corners) != 4:
        return None
    enclosed = max(cv2.contourArea(corners), 1)
    overlap = max(map(cv2.contourArea, contours)) / enclosed
    # A table on white paper has such an outline too, but mostly the same white inside.
    if overlap < 0.96 or cv2.countNonZero(differs) < 0.6 * enclosed:
        return None
    corners = corners if is_convex(corners) else corners[::-1]
    cell = np.full(2, max(rgb.shape) / 200)
    return Proposal(corners.astype(float), np.zeros(4, bool), min(overlap, 1), np.ones(4), cell)
