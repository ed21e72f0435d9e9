"""Which outputs each image of a folder has, under `--copies`, `--split` and `--keep-originals`."""

import posixpath
from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class CopyRule:
    count: int = 1  # distorted copies of an image
    keep_originals: bool = False
    chosen: frozenset[str] | None = None  # the images to distort, if not all of them
    separator: str = "-"  # between an image's stem and the number of its copy

    def is_distorted(self, image: str) -> bool:
        return self.chosen is None or image in self.chosen

    def has_original(self, image: str) -> bool:
        """Whether the image is copied as it is. That is then the first of its outputs."""
        return self.keep_originals or not self.is_distorted(image)

    def outputs(self, image: str) -> list[str]:
        if not self.is_distorted(image) or self.count + self.keep_originals == 1:
            return [image]
        stem, suffix = posixpath.splitext(image)
        copies = [f"{stem}{self.separator}{copy + 1}{suffix}" for copy in range(self.count)]
        return [image] * self.keep_originals + copies

    def without_clashes(self, images: list[str]) -> Self:
        """Lengthen the separator until no copy, such as a-1.jpg, has the stem of an original."""
        originals = {posixpath.splitext(one)[0] for one in images if self.has_original(one)}
        copies = (name for one in images for name in self.outputs(one) if name != one)
        if originals and any(posixpath.splitext(name)[0] in originals for name in copies):
            return replace(self, separator=self.separator + "-").without_clashes(images)
        return self
