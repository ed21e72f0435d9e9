"""A TIFF's bands beyond its colour and alpha, such as infrared or depth.

No viewer shows them, so they are kept apart from `Picture.pixels`, where a fourth channel is alpha.
"""

from typing import Any, NamedTuple, Self

import numpy as np

UNSPECIFIED, PREMULTIPLIED, ALPHA = range(3)  # the values of TIFF's ExtraSamples tag
_RGB, _PLANAR = 2, 2  # values of its PhotometricInterpretation and PlanarConfiguration tags


class BandLayout(NamedTuple):
    """The order and meaning of a TIFF page's bands, so that it is written as it was read."""

    colours: int  # 1 for grey, or 3 for RGB. These come first
    total: int
    alpha: int | None = None  # the number of the band that is alpha
    is_planar: bool = False  # the file holds one band after another, not one pixel after another

    @classmethod
    def of(cls, page: Any) -> Self:
        """The layout of a tifffile page that is grey or RGB."""
        colours, total = 3 if page.photometric == _RGB else 1, page.samplesperpixel
        # Some writers leave the tag out. Viewers then take a single extra band for alpha.
        kinds = page.extrasamples or [ALPHA] * (total == colours + 1)
        alphas = (colours + number for number, kind in enumerate(kinds) if kind != UNSPECIFIED)
        return cls(colours, total, next(alphas, None), page.planarconfig == _PLANAR)

    @property
    def shown(self) -> list[int]:
        """The numbers of the bands that a viewer shows."""
        return [*range(self.colours), *([] if self.alpha is None else [self.alpha])]

    @property
    def extra(self) -> list[int]:
        """The numbers of the others."""
        return [band for band in range(self.colours, self.total) if band != self.alpha]

    def joined(self, pixels: np.ndarray, extra_bands: np.ndarray) -> np.ndarray:
        """Put the shown and the extra bands back in the file's order."""
        return np.dstack([pixels, extra_bands])[..., np.argsort(self.shown + self.extra)]
