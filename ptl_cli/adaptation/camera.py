"""One homography for a camera that is mounted askew, from a few of its pictures."""

import torch
from torch import Tensor

from ptl_cli.layers.locator import PoseLocator

_ROUNDS = 8


@torch.no_grad()
def fit_camera(locator: PoseLocator, images: Tensor) -> Tensor:
    """The (3, 3) matrix that undoes the pose which all `images` share, output to input."""
    source, shared = locator.source(images), torch.eye(3, device=images.device)
    for _ in range(_ROUNDS):
        estimates = locator(source, shared.expand(len(source), 3, 3)).estimates
        shared = (estimates / estimates[:, 2:, 2:]).quantile(0.5, dim=0)
    return shared
