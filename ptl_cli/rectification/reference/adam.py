"""The paper's rectification: a stack of one-view PT layers, trained by Adam under plain MSE."""

import math
from collections.abc import Sequence
from functools import reduce

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from ptl_cli.geometry.homography import Size, rescaled
from ptl_cli.geometry.theta import source_from_output, theta_from_matrix
from ptl_cli.layers.perspective import PerspectiveLayer
from ptl_cli.rectification.reference.gauss_newton import Fit
from ptl_cli.rectification.reference.overlay import Pair
from ptl_cli.rectification.reference.prepared import Prepared

_LONGEST_SIDE = 384
_BATCH = 64
_STEPS = 150  # on each level
_RATE = 0.3  # pixels a step, at the start of a level
# Coarse to fine: the longest side, and the blur in its pixels. Blur widens the basin.
_LEVELS = ((32, 3.0), (32, 1.0), (96, 1.0), (_LONGEST_SIDE, 0.0))


def train_layers(pairs: Sequence[Pair], image_from_reference: np.ndarray, stack: int) -> Fit:
    """The first layer starts at that matrix, and the others at the identity."""
    image_size, reference_size = pairs[0].image.size, pairs[0].reference.size
    # Bicubic, since bilinear layers would rather stay put than blur the picture once more.
    layers = [
        PerspectiveLayer(2, 1, mix=False, interpolation="bicubic", alpha=-0.5, offset_scale=1)
        for _ in range(stack)
    ]
    start = theta_from_matrix(np.linalg.inv(image_from_reference), image_size, reference_size)
    layers[0].theta = torch.from_numpy(start.reshape(1, 9)[:, :8])
    rng, losses = np.random.default_rng(0), []
    for side, blur in _LEVELS:
        images = _batch([pair.image for pair in pairs], side, blur)
        references = _batch([pair.reference for pair in pairs], side, blur)
        for layer in layers:
            layer.output_size = references.shape[2], references.shape[3]
        losses.append(_descend(nn.Sequential(*layers), images, references, rng))

    thetas = [layer.matrices.detach().double().numpy().reshape(3, 3) for layer in layers]
    stages = [
        rescaled(source_from_output(reduce(np.matmul, thetas[:depth]), image_size, reference_size))
        for depth in range(1, stack + 1)
    ]
    return Fit(stages[-1], losses, stages)


def _descend(
    layers: nn.Sequential, images: Tensor, references: Tensor, rng: np.random.Generator
) -> list[float]:
    optimizer = torch.optim.Adam(
        layers.parameters(), 2 * _RATE / max(references.shape[2:]) / len(layers), betas=(0.9, 0.99)
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEPS)
    losses = []
    for _ in range(_STEPS):
        chosen = rng.permutation(len(images))[:_BATCH]
        warped, wanted = layers(images[chosen]), references[chosen]
        counts = (warped[:, 1].detach() > 0.99) & (wanted[:, 1] > 0.99)
        loss = ((warped[:, 0] - wanted[:, 0]).square() * counts).sum() / counts.sum().clamp(min=1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses


def _batch(pictures: Sequence[Prepared], side: int, blur: float) -> Tensor:
    """(n, 2, H, W): the grey values, and where they count."""
    scale = min(side / max(pictures[0].size), 1)
    size = Size(*(math.ceil(length * scale) for length in pictures[0].size))
    batch = np.empty((len(pictures), 2, size.height, size.width), np.float32)
    for planes, picture in zip(batch, pictures, strict=True):
        grey, valid = picture.resized(size)
        planes[:] = cv2.GaussianBlur(grey, (0, 0), blur) if blur else grey, valid / 255
    return torch.from_numpy(batch)
