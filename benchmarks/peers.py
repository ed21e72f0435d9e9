"""The PT layer as people write it without us: the formulations that the benchmarks race."""

import torch
from torch import nn
from torch.nn import functional


class PeerLayer(nn.Module):
    """Raw matrices, one of the warps below, then a 1x1 convolution."""

    def __init__(self, warp, channels, views, per_channel=False, interpolation="bilinear"):
        super().__init__()
        self.warp, self.interpolation = warp, interpolation
        shape = (views, channels if per_channel else 1, 8)
        self.theta = nn.Parameter(torch.eye(3).flatten()[:8] + 0.05 * torch.randn(shape))
        self.mix = nn.Conv2d(views * channels, channels, 1, bias=False)

    def forward(self, images):
        matrices = functional.pad(self.theta, (0, 1), value=1).unflatten(-1, (3, 3))
        return self.mix(self.warp(images, matrices, self.interpolation))


def _grids(matrices, height, width):
    """(views, groups, height, width, 2)"""
    y, x = torch.meshgrid(
        (torch.arange(height) * 2 + 1) / height - 1,
        (torch.arange(width) * 2 + 1) / width - 1,
        indexing="ij",
    )
    mapped = torch.stack([x, y, torch.ones_like(x)], -1).view(-1, 3) @ matrices.mT
    return (mapped[..., :2] / mapped[..., 2:]).unflatten(2, (height, width))


def kornia_per_view(images, matrices, interpolation):
    from kornia.geometry.transform import homography_warp

    count, channels, height, width = images.shape
    planes = images.reshape(count * matrices.shape[1], -1, height, width)
    views = [
        homography_warp(planes, view.repeat(count, 1, 1), (height, width), interpolation)
        for view in matrices
    ]
    return torch.cat([view.reshape(count, channels, height, width) for view in views], 1)


def grid_sample_per_view(images, matrices, interpolation):
    count, channels, height, width = images.shape
    groups = matrices.shape[1]
    planes = images.reshape(count * groups, -1, height, width)
    views = [
        functional.grid_sample(
            planes, grid.expand(count, -1, -1, -1, -1).flatten(0, 1), interpolation, "zeros", False
        )
        for grid in _grids(matrices, height, width)
    ]
    return torch.cat([view.reshape(count, channels, height, width) for view in views], 1)


def batch_in_channels(images, matrices, interpolation):
    """The batch shares one grid. Views are `grid_sample`'s batch, which it spreads over threads."""
    count, channels, height, width = images.shape
    views, groups = matrices.shape[:2]
    planes = images.reshape(count, groups, -1, height, width).transpose(0, 1).flatten(1, 2)
    planes = planes.expand(views, -1, -1, -1, -1).flatten(0, 1)
    grids = _grids(matrices, height, width).flatten(0, 1)
    warped = functional.grid_sample(planes, grids, interpolation, "zeros", False)
    warped = warped.view(views, groups, count, -1, height, width).permute(2, 0, 1, 3, 4, 5)
    return warped.reshape(count, views * channels, height, width)


def embedding_bag(images, matrices, interpolation):
    """Each pixel is a row of a table, and each output pixel a weighted bag of four rows."""
    if interpolation != "bilinear" or matrices.shape[1] > 1:
        raise NotImplementedError
    count, channels, height, width = images.shape
    size = torch.tensor([width, height])
    position = ((_grids(matrices, height, width).reshape(-1, 1, 2) + 1) * size - 1) / 2
    pixel = position.detach().floor() + torch.tensor([[0, 0], [1, 0], [0, 1], [1, 1]])
    along = (1 - (position - pixel).abs()) * ((pixel >= 0) & (pixel < size))
    index = (pixel[..., 1].clamp(0, height - 1) * width + pixel[..., 0].clamp(0, width - 1)).long()
    table = images.reshape(count * channels, -1).T.contiguous()
    weights = along[..., 0] * along[..., 1]
    warped = functional.embedding_bag(index, table, per_sample_weights=weights, mode="sum")
    warped = warped.view(-1, height, width, count, channels).permute(3, 0, 4, 1, 2)
    return warped.reshape(count, -1, height, width)


TORCH_WARPS = [grid_sample_per_view, batch_in_channels, embedding_bag]
