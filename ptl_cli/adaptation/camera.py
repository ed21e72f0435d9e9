"""One homography for a camera that is mounted askew, from a few of its pictures."""

import torch
from torch import Tensor

from ptl_cli.layers.locator import PoseLocator

_ROUNDS = 6


@torch.no_grad()
def fit_camera(locator: PoseLocator, images: Tensor) -> Tensor:
    """The (3, 3) matrix that undoes the pose which all `images` share, from output to input.

    A locator that is unsure corrects too little. So it looks at every picture through the shared
    matrix, which then becomes the average of its answers, and it does so again until that settles.
    The average is of each entry's middle half, so that a few odd pictures do no harm.
    """
    source, shared = locator.source(images), torch.eye(3, device=images.device)
    count = len(source)
    for _ in range(_ROUNDS):
        estimates = locator(source, shared.expand(count, 3, 3)).estimates
        ranked = (estimates / estimates[:, 2:, 2:]).sort(dim=0).values
        shared = ranked[count // 4 : count - count // 4].mean(dim=0)
    return shared
