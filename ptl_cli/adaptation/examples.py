"""Training examples for the locator: upright pictures, shown at angles that we therefore know."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ptl_cli.adaptation.pictures import Pictures
from ptl_cli.geometry.homography import Size, affine
from ptl_cli.geometry.poses import CameraTurns
from ptl_cli.geometry.sampling import Padding, Sampling
from ptl_cli.layers.sampler import sample

_UPRIGHT_SHARE = 0.15
_GENTLE_SHARE = 0.15
_JITTERED_SHARE = 0.4
_JITTER = 0.07
_CROPPED_SHARE = 0.4
_SMALLEST_CROP = 0.6
_FILLS: tuple[Padding | Literal["colour", "picture"], ...] = (
    "reflection",
    "border",
    "colour",
    "picture",
)
_NOISE = 0.03


class Examples(NamedTuple):
    images: Tensor  # (N, C, side, side)
    poses: Tensor  # (N, 3, 3): the matrices that undo them, output to input, in -1..1
    is_angled: Tensor  # (N,)


@dataclass(frozen=True)
class ExampleMaker:
    pictures: Pictures
    turns: CameraTurns
    side: int
    rng: np.random.Generator
    device: torch.device

    def draw(self, count: int) -> Examples:
        chosen = self.rng.integers(len(self.pictures), size=count)
        crops, aspects = self._crops(self.pictures.aspects[chosen])
        poses, is_angled = self._poses(aspects), ~self._some(count, _UPRIGHT_SHARE)
        poses[~is_angled] = np.eye(3)
        images = self._rendered(chosen, self._tensor(crops @ np.linalg.inv(poses)))
        return Examples(self._relit(images), self._tensor(poses), self._tensor(is_angled))

    def _crops(self, aspects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, rng = len(aspects), self.rng
        sides = np.ones((count, 2))
        squared = self._some(count, 0.5)
        sides[squared] = np.minimum(np.c_[1 / aspects, aspects], 1)[squared]
        cropped = self._some(count, _CROPPED_SHARE)
        sides[cropped] *= rng.uniform(_SMALLEST_CROP, 1, (count, 1))[cropped]
        shifts = (1 - sides) * rng.uniform(-0.5, 0.5, (count, 2))
        aspects = aspects * sides[:, 0] / sides[:, 1]
        sides[self._some(count, 0.5), 0] *= -1
        return affine(sides[:, None] * np.eye(2), shifts), aspects

    def _poses(self, aspects: np.ndarray) -> np.ndarray:
        count, rng = len(aspects), self.rng
        angles = self.turns.draw(rng, count)
        gentle = self._some(count, _GENTLE_SHARE)
        angles[gentle, :3] *= rng.uniform(0, 1, (count, 3))[gentle]
        # In a frame of 2 x 2 pixels, only the origin differs from -1..1.
        turned = affine(1, -0.5) @ self.turns.matrices(angles, Size(2, 2)) @ affine(1, 0.5)
        frames = affine(np.minimum(np.c_[aspects, 1 / aspects], 1)[:, None] * np.eye(2))
        jitter = rng.normal(0, _JITTER, (count, 3, 3))
        jitter[~self._some(count, _JITTERED_SHARE)] = 0
        poses = np.linalg.inv(frames) @ turned @ frames @ (np.eye(3) + jitter)
        return poses / poses[:, 2:, 2:]

    def _rendered(self, chosen: np.ndarray, theta: Tensor) -> Tensor:
        parts = np.array_split(self.rng.permutation(len(chosen)), len(_FILLS))
        images = theta.new_empty(len(chosen), self.pictures.channels, self.side, self.side)
        for fill, part in zip(_FILLS, parts, strict=True):
            upright = self.pictures.batch(chosen[part], self.device)
            if fill == "reflection" or fill == "border":
                images[part] = self._warped(upright, theta[part], fill)
                continue
            covered = torch.cat([upright, torch.ones_like(upright[:, :1])], dim=1)
            warped = self._warped(covered, theta[part], "zeros")
            background = self._colours(len(part)) if fill == "colour" else self._others(len(part))
            images[part] = warped[:, :-1] + (1 - warped[:, -1:]) * background
        return images

    def _colours(self, count: int) -> Tensor:
        shape = count, self.pictures.channels, 1, 1
        return self._tensor(
            self.rng.uniform(-0.3, 1.3, (count, 1, 1, 1)) + self.rng.normal(0, 0.15, shape)
        ).clamp(0, 1)

    def _others(self, count: int) -> Tensor:
        others = self.pictures.batch(self.rng.integers(len(self.pictures), size=count), self.device)
        theta = affine(self.rng.normal(0, 0.5, (count, 2, 2)), self.rng.uniform(-1, 1, (count, 2)))
        return self._warped(others, self._tensor(theta), "reflection")

    def _relit(self, images: Tensor) -> Tensor:
        count, channels = images.shape[:2]
        mixes = np.eye(channels) + self.rng.normal(0, 0.2, (count, channels, channels))
        mixed = (self._tensor(mixes) @ images.flatten(2)).view_as(images)
        noise = self._tensor(self.rng.standard_normal(images.shape[1:], np.float32))
        return mixed.addcmul_(
            noise, self._tensor(self.rng.uniform(-_NOISE, _NOISE, (count, 1, 1, 1)))
        )

    def _warped(self, images: Tensor, theta: Tensor, padding: Padding) -> Tensor:
        return sample(
            images, theta[:, None, None], Sampling((self.side, self.side), padding=padding)
        )

    def _some(self, count: int, share: float) -> np.ndarray:
        return self.rng.random(count) < share

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).float().to(self.device)
