"""One object's label, whatever file it came from, and how it moves."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ptl_cli.geometry.shapes import Move, bounds

_TIGHT = 1.5  # pixels by which a box that was made from its outline may miss it


@dataclass(frozen=True)
class Mark:
    """In pixels, from their edges."""

    category: object
    box: np.ndarray | None = None  # left, top, right, bottom
    polygons: list[np.ndarray] = field(default_factory=list)
    keypoints: np.ndarray | None = None  # rows of x, y and a visibility, which is 0 for none

    def moved(self, move: Move) -> Self | None:
        """None if too little of it is left."""
        polygons, box, keypoints = move.polygons(self.polygons), None, None
        if self.polygons and not polygons:
            return None
        if self.box is not None:
            # The box around a moved outline is tighter than the one around a moved box.
            box = bounds(polygons) if is_tight(self.box, self.polygons) else move.box(self.box)
            if box is None:
                return None
        if self.keypoints is not None:
            points, is_inside = move.points(self.keypoints[:, :2])
            is_seen = is_inside & (self.keypoints[:, 2] > 0)
            keypoints = np.where(is_seen[:, None], np.c_[points, self.keypoints[:, 2]], 0)
        return replace(self, box=box, polygons=polygons, keypoints=keypoints)


def is_tight(box: np.ndarray, outlines: list[np.ndarray]) -> bool:
    return bool(outlines) and abs(bounds(outlines) - box).max() <= _TIGHT
