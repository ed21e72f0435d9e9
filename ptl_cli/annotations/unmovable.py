"""Recognising labels in formats that ptl cannot move, so that they are never lost unnoticed.

A file holds such labels if it is about the images, and has the fields, the columns or the rows of
numbers that coordinates come in.
"""

import re
from pathlib import Path

from ptl_cli.annotations.interface import read_bytes
from ptl_cli.annotations.naming import label_words
from ptl_cli.images.formats import FORMATS

ADVICE = "export YOLO, COCO, Pascal VOC, LabelMe or masks"
_JUDGED_BYTES = 2**18
_SHAPE_FILES = (".pts", ".roi")
_ARRAYS = (".mat", ".npz", ".h5", ".pkl", ".nii", ".nii.gz", ".nrrd", ".pfm", ".exr")
_TABLES = (".csv", ".tsv")
_DOCUMENTS = (".xml", ".json", ".jsonl", ".ndjson", ".geojson", ".odgt", ".yaml")
_NAMED_FOR_SHAPES = re.compile("bbox|bounding.?box|landmark|keypoint")
_IMAGE_NAME = re.compile(rf"({'|'.join(map(re.escape, FORMATS))})\b")
_IMAGE_FIELD = re.compile(r"\b(image|img|file)_?(id|name)|^image[,;]|<track\s")
# As the exports of CVAT, Label Studio, VIA, Supervisely, dlib, ALTO and others have them.
_SHAPE_FIELDS = re.compile(
    r'"(b?box(es|2d)?|bounding_?box(es)?|polygons?|(key)?points|landmarks|lanes|segmentation'
    r'|segments_info|coordinates|\w*shape_attributes)"\s*:\s*[\[{"]|(x_?min"?|"x1?")\s*:\s*-?\d'
    r"|\[(\s*\[\s*[\d.]+\s*,\s*[\d.]+\s*\]\s*,){2}"  # a list of three or more points
    r"|(rectangle|polygon|keypoint|brush|ellipse)labels|bounding box for object"
    r"|<(box|polygon|polyline|points|mask|ellipse|skeleton|coords)\s|<(bndbox|x_?min)>|\shpos="
)
_SHAPE_COLUMNS = re.compile(
    r"bbox|bounding|landmarks|keypoints|shape_attributes|encodedpixels|\bleft\W+top\b|\btop\W+left\b"
    r"|(?<![a-z])(c?)x(min|tl|c|cent[er]+|\d*)(?![a-z\d]).*(?<![a-z])\1y\2(?![a-z\d])"  # x1, y1
)
_NUMBER = r"-?\d+(?:\.\d+)?"
_FOUR_NUMBERS = re.compile(rf"(?<![\w.]){_NUMBER}(?:[ \t,;]+{_NUMBER}){{3,}}(?![\w.])")
_LINES_OF_POINTS = re.compile(rf"(?:{_NUMBER}[ \t,]+{_NUMBER}(?:\s*\n|\Z)){{2,}}")


def holds_labels(root: Path, name: str, is_named_after_image: bool = False) -> bool:
    """Whether the file `name` seems to hold places in images, such as boxes or landmarks."""
    lower = name.lower()
    is_named_so = bool(label_words(name) or _NAMED_FOR_SHAPES.search(lower))
    if lower.endswith(_SHAPE_FILES) or (is_named_so and lower.endswith(_ARRAYS)):
        return True
    if not lower.endswith((*_TABLES, *_DOCUMENTS, ".txt")) or "readme" in lower:
        return False
    text = read_bytes(root / name, _JUDGED_BYTES).replace(b"\0", b"").decode("latin-1").lower()
    mentions_images = _IMAGE_NAME.search(text) or _IMAGE_FIELD.search(text)
    if not (is_named_so or is_named_after_image or mentions_images):
        return False
    if _SHAPE_FIELDS.search(text) or (is_named_after_image and _LINES_OF_POINTS.fullmatch(text)):
        return True
    if lower.endswith(_TABLES):  # whose header, if it has one, says what the numbers are
        text = text.partition("\n")[0]
        if _SHAPE_COLUMNS.search(text) and not _IMAGE_NAME.search(text):
            return True
    rows = [] if lower.endswith(_DOCUMENTS) else _FOUR_NUMBERS.findall(text)
    numbers = {abs(float(number)) for row in rows for number in re.findall(_NUMBER, row)}
    return bool(numbers - {0, 1})  # which would only tick classes
