"""What rectifying one image gives."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from ptl_cli.errors import PtlError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.theta import theta_from_matrix

if TYPE_CHECKING:
    from ptl_cli.layers.perspective import PerspectiveLayer

Method = Literal["reference", "corners", "saved", "page", "lines"]


@dataclass(frozen=True, eq=False)
class Rectified:
    """A failure is a value too: it has a `reason`, and no matrix or image."""

    method: Method
    input_size: Size | None = None  # unless it could not be read
    matrix: np.ndarray | None = None  # input pixels to output pixels
    image: np.ndarray | None = field(default=None, repr=False)
    reason: str | None = None
    confidence: float | None = None  # 0..1: how much of the picture bears the fit out
    corners: np.ndarray | None = None
    lines: tuple[np.ndarray, ...] = field(default=(), repr=False)  # (n, 2, 2): level, then upright
    was_straight: bool = False
    mse_before: float | None = None  # against the reference, of grey values in 0..1
    mse_after: float | None = None
    reference_page: int = 0
    losses: list[list[float]] = field(default_factory=list, repr=False)  # by level, then by step
    stages: list[np.ndarray] = field(default_factory=list, repr=False)  # after each trained layer

    @property
    def status(self) -> Literal["ok", "unchanged", "failed"]:
        if self.matrix is None:
            return "failed"
        return "unchanged" if self.was_straight else "ok"

    def to_layer(self) -> "PerspectiveLayer":
        """A one-view layer that makes `image` from the input, except that it does not filter."""
        import torch

        from ptl_cli.layers.perspective import PerspectiveLayer

        if self.matrix is None or self.image is None or self.input_size is None:
            raise PtlError(f"a failed fit has no layer: {self.reason}")
        theta = theta_from_matrix(self.matrix, self.input_size, Size.of(self.image))
        if theta[2, 2] < 1e-9:
            raise PtlError(
                "a PT layer cannot hold this fit: the output's centre is beyond the horizon"
            )
        height, width, channels = np.atleast_3d(self.image).shape
        layer = PerspectiveLayer(channels, views=1, mix=False, output_size=(height, width))
        layer.theta = torch.from_numpy(theta.reshape(1, 9)[:, :8])
        return layer
