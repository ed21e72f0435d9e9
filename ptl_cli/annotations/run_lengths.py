"""COCO's run lengths: an outline as pixels, as crowds have it."""

from typing import Any

import cv2
import numpy as np

from ptl_cli.geometry.shapes import Move
from ptl_cli.images.warp import warp_mask


def decoded(runs: dict[str, Any]) -> np.ndarray:
    """(H, W) zeros and ones."""
    from pycocotools import mask

    if isinstance(runs["counts"], list):
        runs = mask.frPyObjects(runs, *runs["size"])
    return np.ascontiguousarray(mask.decode(runs))


def encoded(pixels: np.ndarray, like: dict[str, Any]) -> dict[str, Any]:
    """As text or as a list of numbers, whichever `like` is."""
    from pycocotools import mask

    if isinstance(like["counts"], str):
        counts = mask.encode(np.asfortranarray(pixels))["counts"].decode()
    else:
        changes = np.flatnonzero(np.diff(pixels.ravel("F"), prepend=0))
        counts = np.diff(changes, prepend=0, append=pixels.size).tolist()
    return {"size": list(pixels.shape), "counts": counts}


def moved(pixels: np.ndarray, move: Move) -> np.ndarray | None:
    """None if too little is left."""
    warped = warp_mask(pixels[..., None], move.matrix, move.target)[..., 0]
    is_inside = move.points(np.argwhere(pixels)[:, ::-1] + 0.5)[1]
    return warped if warped.any() and move.is_enough(is_inside.mean(), warped.sum()) else None


def extent(pixels: np.ndarray) -> np.ndarray:
    """The top left and bottom right corners."""
    left, top, width, height = cv2.boundingRect(pixels)
    return np.array([[left, top], [left + width, top + height]], float)


def outlines(pixels: np.ndarray) -> list[np.ndarray]:
    contours, _ = cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [contour[:, 0] + 0.5 for contour in contours]
