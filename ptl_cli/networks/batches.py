"""An epoch's batches. They depend on the seed and the epoch alone, so any step can be resumed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ptl_cli.datasets.dataset import Subset
from ptl_cli.errors import InputError
from ptl_cli.geometry.poses import CameraTurns, CornerMoves
from ptl_cli.geometry.sampling import Padding, Sampling
from ptl_cli.geometry.theta import theta_from_matrix
from ptl_cli.layers.sampler import sample
from ptl_cli.networks.network import Network
from ptl_cli.networks.recipes import Training
from ptl_cli.networks.team import Team

_UPRIGHT_SHARE = 0.2  # of the images that camera angles leave as they are
_CAMERA_FILLS: tuple[Padding, ...] = ("reflection", "border")  # a camera shows no black wedges


@dataclass(frozen=True)
class Batches:
    network: Network
    subset: Subset
    training: Training
    seed: int
    team: Team

    def __post_init__(self) -> None:
        fewest = self.team.size * (2 if self.network.model.is_backbone else 1)
        if min(self.training.batch_size, len(self.subset)) < fewest:
            raise InputError(f"this needs a --batch-size and training images of at least {fewest}")

    @property
    def per_epoch(self) -> int:
        """They are about equal in size, since batch norm can do nothing with a last one of one."""
        count, size = len(self.subset), self.training.batch_size
        smallest = min(2 * self.team.size, size)  # two for each process
        return max(min(math.ceil(count / size), count // smallest), 1)

    @property
    def total(self) -> int:
        return self.per_epoch * self.training.epochs

    def rest_of_epoch(self, step: int) -> Iterator[tuple[Tensor, Tensor, float]]:
        """This process's images and labels, and their weight: 1 if all have equally many."""
        epoch, done = divmod(step, self.per_epoch)
        rng = np.random.default_rng([self.seed, epoch])
        order = rng.permutation(len(self.subset))
        theta = self._fresh_poses(rng)
        is_mirrored = torch.from_numpy(rng.random(len(order)) < 0.5)
        augmented_steps = self.total * (1 - self.training.unaugmented_share)
        for number, whole in enumerate(np.array_split(order, self.per_epoch)[done:], step):
            own, device = whole[self.team.share], self.network.device
            pixels, labels = self.subset.read(own)
            images = self.network.as_batch(pixels)
            if self.training.mirror:
                images[is_mirrored[own]] = images[is_mirrored[own]].flip(3)
            if (self.training.augment or self.training.camera) and number < augmented_steps:
                images = self._posed(images, theta[own].to(device), number)
            weight = len(own) * self.team.size / len(whole)
            yield images, torch.from_numpy(labels).to(device), weight

    def for_statistics(self, most: int) -> Iterator[Tensor]:
        """Batches for measuring batch norm. They have fresh poses only if those are a camera's."""
        rng = np.random.default_rng(0)
        chosen = rng.permutation(len(self.subset))[:most]
        theta = self._fresh_poses(rng) if self.training.camera else None
        count = max(len(chosen) // max(self.training.batch_size, 2), 1)
        for number, part in enumerate(np.array_split(chosen, count)):
            images = self.network.as_batch(self.subset.read(part).images)
            yield images if theta is None else self._posed(images, theta[part].to(images), number)

    def _posed(self, images: Tensor, poses: Tensor, step: int) -> Tensor:
        padding = _CAMERA_FILLS[step % 2] if self.training.camera else "zeros"
        _, _, height, width = images.shape
        return sample(images, poses[:, None, None], Sampling((height, width), padding=padding))

    def _fresh_poses(self, rng: np.random.Generator) -> Tensor:
        size, camera = self.network.preprocessing.size, self.training.camera
        kind = CameraTurns(camera) if camera else CornerMoves(self.training.augment)
        poses = kind.draw(rng, len(self.subset))
        if camera:
            poses[rng.random(len(poses)) < _UPRIGHT_SHARE] = kind.rest()
        theta = theta_from_matrix(kind.matrices(poses, size), size, size)
        if self.network.model.name == "log-polar":  # which looks at everything from the centre
            theta[:, :2] -= theta[:, :2, 2:] * theta[:, 2:]
        return torch.from_numpy(theta).float()
