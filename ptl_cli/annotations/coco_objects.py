"""One annotation in a COCO file."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from ptl_cli.annotations import run_lengths
from ptl_cli.annotations.marks import Mark, is_tight
from ptl_cli.geometry.homography import Size, rotation
from ptl_cli.geometry.polygons import area
from ptl_cli.geometry.shapes import Move, bounds, box_corners

Entry = dict[str, Any]
_OTHER_PLACES = re.compile(r".*_(kpts|box|bbox)|dp_.*")  # as in WholeBody and DensePose
_DECIMALS = 3


def as_mark(annotation: Entry) -> Mark:
    """Without its run lengths."""
    box = keypoints = None
    if any(annotation.get("bbox") or ()):
        left, top, width, height = map(float, annotation["bbox"])
        box = np.array([left, top, left + width, top + height])
    if annotation.get("keypoints"):
        keypoints = np.array(annotation["keypoints"], float).reshape(-1, 3)
    parts = [] if _has_runs(annotation) else annotation.get("segmentation") or []
    parts = [parts] if parts and not isinstance(parts[0], list) else parts
    polygons = [np.array(part, float).reshape(-1, 2) for part in parts]
    polygons = [polygon for polygon in polygons if len(polygon) >= 3]
    if box is not None and not polygons and (degrees := _turn_of(annotation)):
        centre = (box[:2] + box[2:]) / 2
        polygons = [(box_corners(box) - centre) @ rotation(np.radians(degrees)).T + centre]
        box = bounds(polygons)
    return Mark(annotation.get("category_id"), box, polygons, keypoints)


def drawn(annotation: Entry) -> Mark:
    """With run lengths as the outlines of their pixels."""
    if not _has_runs(annotation):
        return as_mark(annotation)
    outlines = run_lengths.outlines(run_lengths.decoded(annotation["segmentation"]))
    return replace(as_mark(annotation), polygons=outlines)


def size_of_runs(annotation: Entry) -> Size:
    """Zeros if it has none."""
    if not _has_runs(annotation):
        return Size(0, 0)
    (height, width), counts = (annotation["segmentation"][key] for key in ("size", "counts"))
    if not isinstance(counts, str) and sum(counts) != height * width:
        raise ValueError("its run lengths do not add up to its size")
    return Size(width, height)


def unmovable(annotation: Entry) -> list[str]:
    return list(filter(_OTHER_PLACES.fullmatch, annotation))


def moved(annotation: Entry, move: Move) -> Entry | None:
    """None if too little of it is left."""
    before = as_mark(annotation)
    if (mark := before.moved(move)) is None:
        return None
    changes: Entry = {}
    if _has_runs(annotation) and (pixels := run_lengths.decoded(annotation["segmentation"])).any():
        if (warped := run_lengths.moved(pixels, move)) is None:
            return None
        changes["segmentation"] = run_lengths.encoded(warped, like=annotation["segmentation"])
        changes["area"] = int(warped.sum())
        if before.box is not None and is_tight(before.box, [run_lengths.extent(pixels)]):
            mark = replace(mark, box=run_lengths.extent(warped).ravel())
    elif mark.polygons or annotation.get("segmentation"):
        changes["segmentation"] = list(map(_rounded, mark.polygons))
    if _turn_of(annotation):
        changes["attributes"] = annotation["attributes"] | {"rotation": 0}
    kept = {key: one for key, one in annotation.items() if not _OTHER_PLACES.fullmatch(key)}
    return kept | _fields(mark) | changes


def _fields(mark: Mark) -> Entry:
    fields: Entry = {}
    if mark.box is not None:
        sides = mark.box[2:] - mark.box[:2]
        fields |= {"bbox": _rounded(np.r_[mark.box[:2], sides]), "area": _rounded(sides.prod())[0]}
    if mark.polygons:
        fields["area"] = round(sum(map(area, mark.polygons)), _DECIMALS)
    if mark.keypoints is not None:
        rows = mark.keypoints.round(_DECIMALS).tolist()
        fields["keypoints"] = [one for x, y, seen in rows for one in (x, y, int(seen))]
        fields["num_keypoints"] = sum(seen > 0 for _, _, seen in rows)
    return fields


def _has_runs(annotation: Entry) -> bool:
    return isinstance(annotation.get("segmentation"), dict)


def _turn_of(annotation: Entry) -> float:
    """CVAT's, in degrees clockwise."""
    attributes = annotation.get("attributes")
    return float(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0


def _rounded(numbers: np.ndarray) -> list[float]:
    return numbers.ravel().round(_DECIMALS).tolist()
