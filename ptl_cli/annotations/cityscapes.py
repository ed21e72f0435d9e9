"""The `_polygons.json` files beside Cityscapes' masks, which were drawn from them."""

import json
from pathlib import Path

from ptl_cli.annotations.interface import Copy, Format, Labels, SourceImage, explained, read_bytes
from ptl_cli.annotations.marks import Mark, finite
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.shapes import Move

_SIZE_KEYS = ("imgWidth", "imgHeight")


class CityscapesLabels(Labels):
    def __init__(self, path: Path, image: SourceImage) -> None:
        with explained(f"{path}: not as Cityscapes has it"):
            self._document = json.loads(read_bytes(path))
            marks = [
                Mark(one["label"], polygons=[finite(one["polygon"]).reshape(-1, 2)])
                for one in self._document["objects"]
            ]
            stated = Size(*(int(self._document[key]) for key in _SIZE_KEYS))
        super().__init__(path, image, marks, stated)

    def encode(self, marks: list[Mark | None], move: Move, copy: Copy, name: str) -> bytes:
        document = self._document | dict(zip(_SIZE_KEYS, move.target, strict=True))
        if not move.is_identity:
            document["objects"] = [
                one | {"polygon": mark.polygons[0].round(3).tolist()}
                for one, mark in zip(document["objects"], marks, strict=True)
                if mark
            ]
        return json.dumps(document).encode()


FORMAT = Format("Cityscapes files", CityscapesLabels)


def recognises(path: Path) -> bool:
    return b'"imgHeight"' in read_bytes(path)
