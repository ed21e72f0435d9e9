"""An epoch's batches. They depend on the seed and the epoch alone, so any step can be resumed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ptl_cli.datasets.dataset import Subset
from ptl_cli.errors import InputError
from ptl_cli.geometry.poses import CornerMoves
from ptl_cli.geometry.sampling import Sampling
from ptl_cli.geometry.theta import theta_from_matrix
from ptl_cli.layers.sampler import sample
from ptl_cli.networks.network import Network
from ptl_cli.networks.recipes import Training
from ptl_cli.networks.team import Team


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
        rng, size = np.random.default_rng([self.seed, epoch]), self.network.preprocessing.size
        order = rng.permutation(len(self.subset))
        theta = self._fresh_poses(rng)[:, None, None]
        is_mirrored = torch.from_numpy(rng.random(len(order)) < 0.5)
        augmented_steps = self.total * (1 - self.training.unaugmented_share)
        for number, whole in enumerate(np.array_split(order, self.per_epoch)[done:], step):
            own, device = whole[self.team.share], self.network.device
            pixels, labels = self.subset.read(own)
            images = self.network.as_batch(pixels)
            if self.training.mirror:
                images[is_mirrored[own]] = images[is_mirrored[own]].flip(3)
            if self.training.augment and number < augmented_steps:
                images = sample(images, theta[own].to(device), Sampling((size.height, size.width)))
            yield (
                images,
                torch.from_numpy(labels).to(device),
                len(own) * self.team.size / len(whole),
            )

    def _fresh_poses(self, rng: np.random.Generator) -> Tensor:
        size, moves = self.network.preprocessing.size, CornerMoves(self.training.augment)
        matrices = moves.matrices(moves.draw(rng, len(self.subset)), size)
        theta = theta_from_matrix(matrices, size, size)
        if self.network.model.name == "log-polar":  # which looks at everything from the centre
            theta[:, :2] -= theta[:, :2, 2:] * theta[:, 2:]
        return torch.from_numpy(theta).float()
