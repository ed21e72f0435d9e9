"""What rectifying one image gives."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from ptl_cli.errors import PtlError
from ptl_cli.geometry.homography import Size, project, rescaled, resize_matrix
from ptl_cli.geometry.theta import theta_from_matrix
from ptl_cli.images.colours import Fill

if TYPE_CHECKING:
    from ptl_cli.layers.perspective import PerspectiveLayer

Dpi = tuple[float, float]  # across and down
Method = Literal["reference", "corners", "saved", "page", "lines", "verticals"]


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
    size: Size | None = None  # of the output
    dpi: Dpi | None = None  # at which the output prints at its true size, if that is known
    fill: Fill | None = field(default=None, repr=False)  # for what the input does not cover
    # The left, top and size of the part that shows the input, if a sheet's margins surround it.
    window: tuple[int, int, Size] | None = field(default=None, repr=False)
    item: int | None = None  # from 1, when every thing in the picture was asked for

    @property
    def status(self) -> Literal["ok", "unchanged", "failed"]:
        if self.matrix is None:
            return "failed"
        return "unchanged" if self.was_straight else "ok"

    @property
    def placement(self) -> tuple[np.ndarray, Size]:
        """The matrix and the size of a result that did not fail."""
        assert self.matrix is not None
        assert self.size is not None
        return self.matrix, self.size

    @property
    def shown_size(self) -> Size | None:
        """The size without any margins."""
        return self.window[2] if self.window else self.size

    @property
    def is_affine(self) -> bool:
        """Whether it has no perspective, to a thousandth of a pixel."""
        if self.matrix is None or self.size is None:
            return False
        return bool(np.abs(self.matrix[2, :2]).max() * max(self.size) ** 2 < 1e-3)

    @property
    def is_only_turned(self) -> bool:
        """Whether it turns the input as a whole, and perhaps scales it."""
        return self.is_affine and (self.corners is None or self.was_straight)

    def seen_in(self, size: Size) -> "Rectified":
        """Return the same result for a copy of the input that was resized to `size`."""
        if self.input_size in (None, size):
            return self
        assert self.input_size is not None
        to_own, to_copy = resize_matrix(size, self.input_size), resize_matrix(self.input_size, size)
        return replace(
            self,
            input_size=size,
            matrix=None if self.matrix is None else rescaled(self.matrix @ to_own),
            corners=None if self.corners is None else project(to_copy, self.corners),
            lines=tuple(project(to_copy, ends) for ends in self.lines),
            stages=[stage @ to_own for stage in self.stages],
        )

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
