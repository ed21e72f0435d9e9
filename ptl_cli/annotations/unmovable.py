"""Recognising labels in formats that ptl cannot move, so that they are never lost unnoticed."""

import re
from pathlib import Path

from ptl_cli.annotations.interface import read_bytes
from ptl_cli.annotations.naming import label_words, suffix_of
from ptl_cli.images.formats import FORMATS

_JUDGED_BYTES = 2**18
_IMAGE_SUFFIX = "(" + "|".join(map(re.escape, FORMATS)) + r")\b"
_JSON_KEYS = (  # as in the exports of Label Studio, VIA, CreateML, Supervisely and others
    "b?box(es|2d)? bounding_?box(es)? polygons? (key)?points segmentation segments_info "
    "coordinates (region_)?shape_attributes (rectangle|polygon|keypoint|brush|ellipse)labels x_?min"
)
_CSV_HEADER = r"\A[^\n]*(bbox|x_?min|shape_attributes|EncodedPixels)|(rectangle|polygon)labels"
_PATH_BOX_AND_CLASS = _IMAGE_SUFFIX + r"(,[\d.]+){4},[a-z]\w*\r?\n"  # a table with no header
_PATH_AND_BOX = _IMAGE_SUFFIX + r"([\s,;]+\d+\.?\d*){3}[\s,;]+([2-9]|\d\d)"  # and not four flags
_PATTERNS = {
    suffix: re.compile(pattern.encode(), re.IGNORECASE)
    for suffixes, pattern in {
        ".json .jsonl .ndjson .geojson .odgt": rf'"({_JSON_KEYS.replace(" ", "|")})"\s*:',
        ".xml": r"<(box|polygon|polyline|points|mask|ellipse|skeleton|coords)\s",  # CVAT, dlib
        ".csv .tsv": f"{_CSV_HEADER}|{_PATH_BOX_AND_CLASS}",
        ".txt": rf"{_PATH_AND_BOX}|bounding box for object",  # the second is PASCAL's of 2005
    }.items()
    for suffix in suffixes.split()
}
_NAMED_FOR_BOXES = re.compile(r"(bbox|bounding_?box|landmarks)[^/]*$", re.IGNORECASE)
_MENTIONS_IMAGES = re.compile(rf"{_IMAGE_SUFFIX}|<track\s|\b(image|file)_?(id|name)".encode(), re.I)


def holds_places(path: Path, is_named_after_image: bool = False, name: str = "") -> bool:
    """Whether a file holds places in images, such as boxes. `name` is its name in the set."""
    suffix = suffix_of(path.name)
    if suffix in (".pts", ".roi") or (suffix in (".mat", ".npz", ".h5") and label_words(name)):
        return True
    if suffix == ".txt" and _NAMED_FOR_BOXES.search(name):
        return True
    if suffix not in _PATTERNS:
        return False
    start = read_bytes(path, _JUDGED_BYTES).replace(b"\0", b"")
    is_about_images = is_named_after_image or label_words(name) or _MENTIONS_IMAGES.search(start)
    return bool(is_about_images and _PATTERNS[suffix].search(start))
