"""The sampler in plain torch: any device, any order of derivative, and exportable."""

import torch
from torch import Tensor
from torch.nn import functional

from ptl_cli.geometry.sampling import FARTHEST, HORIZON, KEYS_ALPHA, Padding, Sampling

_LARGEST_ENTRY = 1e30  # a matrix with a larger one, or with NaN, shows nothing


def sample_plain(
    images: Tensor,
    matrices: Tensor,
    sampling: Sampling,
    weight: Tensor | None,
    base: Tensor | None = None,
) -> Tensor:
    """See `sampler.sample`. `base` is each output pixel's (x, y), in place of its own centre."""
    count, channels, height, width = images.shape
    owners, views, groups = matrices.shape[:3]
    if isinstance(count, int) and count == 0:  # the reshapes below cannot infer a size from nothing
        made = views * channels if weight is None else channels
        return images.new_zeros(0, made, *sampling.size) + images.sum() + matrices.sum()
    x, y = _pixel_centres(sampling.size, images) if base is None else base.T[:, None]
    grid, seen = _source_positions(matrices.to(images.dtype), x, y)
    # Planes that share their positions become the channels of one image, and views become rows.
    planes = images.reshape(owners, -1, groups, channels // groups, height, width).transpose(1, 2)
    planes = planes.reshape(owners * groups, -1, height, width)
    # With only three axes, u and v are interleaved ten times as fast in ONNX Runtime.
    pairs = grid.transpose(1, 2).flatten(0, 2).transpose(1, 2)
    grid = pairs.reshape(owners * groups, views, -1, 2)
    warped = _interpolate(planes, grid, sampling)
    warped = warped * seen.transpose(1, 2).reshape(owners * groups, 1, views, -1)
    warped = warped.reshape(owners, groups, -1, channels // groups, views, grid.shape[2])
    stacked = warped.permute(0, 2, 4, 1, 3, 5).reshape(count, views * channels, *sampling.size)
    return stacked if weight is None else functional.conv2d(stacked, weight)


def _pixel_centres(size: tuple[int, int], like: Tensor) -> tuple[Tensor, Tensor]:
    """A row of x and a column of y."""
    rows, columns = (
        (torch.arange(side, device=like.device).to(like.dtype) * 2 + 1) / side - 1 for side in size
    )
    return columns[None], rows[:, None]


def _source_positions(matrices: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Each output pixel's (u, v), shaped (..., 2, pixels), and 1 or 0: whether it has a source.

    It is plain arithmetic on whole planes, because ONNX Runtime is several times slower at `where`
    and at broadcasting along a short last axis.
    """
    is_sane = (matrices.abs() < _LARGEST_ENTRY).flatten(-2).all(dim=-1)
    entries = torch.where(is_sane[..., None, None], matrices, 0)[..., None, None]
    from_x, from_y, constant = entries.unbind(dim=-3)
    # Not a matmul, which a GPU may round to TF32.
    mapped = (from_x * x + (from_y * y + constant)).flatten(-2)
    scaled, w = mapped.split([2, 1], dim=-2)
    least_w = (torch.maximum(*scaled.detach().abs().split(1, dim=-2)) / FARTHEST).clamp(min=HORIZON)
    grid = scaled / torch.maximum(w, least_w)
    return grid, (w > least_w).to(w.dtype).squeeze(-2)


def _interpolate(planes: Tensor, grid: Tensor, sampling: Sampling) -> Tensor:
    if sampling.interpolation == "bicubic" and sampling.alpha != KEYS_ALPHA:
        return sum_taps(planes, grid, sampling)
    return functional.grid_sample(
        planes, grid, sampling.interpolation, sampling.padding, align_corners=False
    )


def sum_taps(planes: Tensor, grid: Tensor, sampling: Sampling) -> Tensor:
    """`grid_sample` for bicubic kernels with any alpha."""
    height, width = planes.shape[2:]
    pixels = planes.flatten(2)
    columns = _cubic_taps(grid[..., 0].flatten(1), width, sampling.alpha, sampling.padding)
    rows = _cubic_taps(grid[..., 1].flatten(1), height, sampling.alpha, sampling.padding)
    warped = planes.new_zeros(())
    for row, row_weight in rows:
        for column, column_weight in columns:
            index = (row * width + column)[:, None].expand(-1, pixels.shape[1], -1)
            warped = warped + pixels.gather(2, index) * (row_weight * column_weight)[:, None]
    return warped.unflatten(2, grid.shape[1:3])


def _cubic_taps(
    coordinate: Tensor, size: int, alpha: float, padding: Padding
) -> list[tuple[Tensor, Tensor]]:
    """The four pixels around each coordinate along one axis, with Keys' weights."""
    position = ((coordinate + 1) * size - 1) / 2
    before = position.detach().floor()
    taps = []
    for step in (-1, 0, 1, 2):
        distance = (position - before - step) * (1 if step <= 0 else -1)
        if step in (0, 1):
            weight = ((alpha + 2) * distance - (alpha + 3)) * distance**2 + 1
        else:
            weight = alpha * (distance - 1) * (distance - 2) ** 2
        pixel = before.long() + step
        if padding == "reflection":
            pixel = pixel % (2 * size)
            pixel = torch.minimum(pixel, 2 * size - 1 - pixel)
        inside = pixel.clamp(0, size - 1)
        taps.append((inside, weight * (inside == pixel) if padding == "zeros" else weight))
    return taps
