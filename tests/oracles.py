"""Slow, obvious versions of the sampler, in float64, that share no code with the product."""

import torch
from torch.nn import functional


def oracle_sample(images, matrices, sampling, weight=None):
    owners, views, groups = matrices.shape[:3]
    planes = []
    for view in range(views):
        for group, channels in enumerate(images.double().chunk(groups, dim=1)):
            batches = channels.chunk(owners)
            own = matrices[:, view, group].double()
            planes.append(
                torch.cat([_warp(*pair, sampling) for pair in zip(batches, own, strict=True)])
            )
    stacked = torch.cat(planes, dim=1)
    return stacked if weight is None else functional.conv2d(stacked, weight.double())


def _warp(images, matrix, sampling):
    identity = torch.eye(2, 3, dtype=torch.float64)[None]
    points = functional.affine_grid(identity, [1, 1, *sampling.size], align_corners=False)
    mapped = functional.pad(points, (0, 1), value=1) @ matrix.T
    grid = mapped[..., :2] / mapped[..., 2:]
    if sampling.interpolation == "bicubic" and sampling.alpha != -0.75:
        warped = _sixteen_taps(images, grid[0], sampling)
    else:
        grids = grid.expand(len(images), -1, -1, -1)
        warped = functional.grid_sample(
            images, grids, sampling.interpolation, sampling.padding, False
        )
    return warped * (mapped[..., 2] > 0)


def _sixteen_taps(images, grid, sampling):
    """One interpolation matrix for each axis, and the image between them."""
    down = _weights(grid[..., 1], images.shape[2], sampling)
    across = _weights(grid[..., 0], images.shape[3], sampling)
    return torch.einsum("yxi,ncij,yxj->ncyx", down, images, across)


def _weights(coordinates, size, sampling):
    position = ((coordinates[..., None] + 1) * size - 1) / 2
    taps = position.detach().floor() + torch.arange(-1, 3)
    t, a = (position - taps).abs(), sampling.alpha
    keys = torch.where(
        t <= 1, (a + 2) * t**3 - (a + 3) * t**2 + 1, a * (t**3 - 5 * t**2 + 8 * t - 4)
    )
    pixels = torch.arange(size)
    if sampling.padding == "border":
        taps = taps.clamp(0, size - 1)
    elif sampling.padding == "reflection":
        taps = torch.cat([pixels, pixels.flip(0)])[taps.long() % (2 * size)]
    return (keys[..., None] * (taps[..., None] == pixels)).sum(-2)
