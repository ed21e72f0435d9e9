"""Training examples for the locator: upright pictures, shown at angles that we therefore know.

A locator learns whatever gives the pose away most easily, such as black wedges in the corners. So
everything but the pose varies here: what lies around the picture, the crop, the lens and the
colours. All matrices in this module work on frames that span -1..1.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ptl_cli.adaptation.pictures import Pictures
from ptl_cli.geometry.homography import Size, affine
from ptl_cli.geometry.poses import CameraTurns, CornerMoves, Poses
from ptl_cli.geometry.sampling import Padding, Sampling
from ptl_cli.layers.sampler import sample

# The shares of examples whose pose is of each kind. The others have the camera's pose as drawn.
_UPRIGHT_SHARE = 0.15
_GENTLE_SHARE = 0.1  # each angle is a random fraction of the one drawn
_JITTERED_SHARE, _JITTER = 0.35, 0.07  # noise on the matrix, which adds a shift, zoom and shear
_CORNERS_SHARE, _CORNERS = 0.2, CornerMoves(0.24)  # no camera at all

# The shares of examples that show each part of their picture. The others show all of it.
_CROPPED_SHARE, _SMALLEST_CROP = 0.4, 0.6  # the rest of the picture is then a seamless surround
_SQUARE_SHARE = 0.3  # its central square, as many models take it
_LETTERBOXED_SHARE, _NARROWEST_BOX = 0.1, 0.7  # between black bars, which the pose does not move

_FILLS: tuple[Padding | Literal["colour", "picture"], ...] = (
    "reflection",
    "border",
    "colour",
    "picture",
)
_COLOUR_MIXING, _NOISE = 0.2, 0.03  # standard deviations


class Examples(NamedTuple):
    images: Tensor  # (N, C, side, side)
    poses: Tensor  # (N, 3, 3): the matrices that undo them, from output to input
    is_angled: Tensor  # (N,), as 1 or 0
    is_cropped: Tensor  # likewise. Nothing in such an image need show its position and scale


@dataclass(frozen=True)
class ExampleMaker:
    """Draws `Examples` of `side` pixels from `pictures`, mostly in the poses of `turns`."""

    pictures: Pictures
    turns: CameraTurns
    side: int
    rng: np.random.Generator
    device: torch.device

    def draw(self, count: int) -> Examples:
        chosen = self.rng.integers(len(self.pictures), size=count)
        aspects = self.pictures.aspects[chosen]
        is_cropped = self._some(count, _CROPPED_SHARE)
        is_boxed = self._some(count, _LETTERBOXED_SHARE)
        parts = self._part_sides(aspects, is_cropped, is_boxed)
        # The part's true shape, with its longer side as 1. The model sees it squashed, or boxed.
        shapes = parts * np.c_[aspects, np.ones(count)]
        shapes /= shapes.max(axis=1, keepdims=True)
        boxes = np.where(is_boxed[:, None], shapes, 1)

        is_angled = ~self._some(count, _UPRIGHT_SHARE)
        poses = _scaling(boxes / shapes) @ self._poses(count) @ _scaling(shapes / boxes)
        poses[~is_angled] = np.eye(3)
        mirrors = np.c_[self.rng.choice([-1, 1], count), np.ones(count)]
        shifts = (1 - parts) * self.rng.uniform(-0.5, 0.5, (count, 2))
        picture_from_upright = affine(1, shifts) @ _scaling(mirrors * parts / boxes)
        images = self._rendered(chosen, self._tensor(picture_from_upright @ np.linalg.inv(poses)))
        images = self._letterboxed(self._recoloured(images), self._tensor(boxes))
        return Examples(images, *map(self._tensor, (poses, is_angled, is_cropped)))

    def _part_sides(
        self, aspects: np.ndarray, is_cropped: np.ndarray, is_boxed: np.ndarray
    ) -> np.ndarray:
        """(N, 2): the shares of its picture's width and height that each example shows."""
        count = len(aspects)
        is_square = self._some(count, _SQUARE_SHARE) & ~is_boxed
        sides = np.where(is_square[:, None], np.minimum(np.c_[1 / aspects, aspects], 1), 1)
        sides[is_boxed] *= self.rng.uniform(_NARROWEST_BOX, 1, (count, 2))[is_boxed]
        sides[is_cropped] *= self.rng.uniform(_SMALLEST_CROP, 1, (count, 1))[is_cropped]
        return sides

    def _poses(self, count: int) -> np.ndarray:
        """(N, 3, 3), from a square upright picture to its angled view."""
        rng = self.rng
        angles, is_gentle = self.turns.draw(rng, count), self._some(count, _GENTLE_SHARE)
        angles[is_gentle, :3] *= rng.uniform(0, 1, (count, 3))[is_gentle]
        jitter = rng.normal(0, _JITTER, (count, 3, 3))
        jitter[~self._some(count, _JITTERED_SHARE)] = 0
        poses = _matrices(self.turns, angles) @ (np.eye(3) + jitter)
        has_moved_corners = self._some(count, _CORNERS_SHARE)
        poses[has_moved_corners] = _matrices(_CORNERS, _CORNERS.draw(rng, count))[has_moved_corners]
        return poses / poses[:, 2:, 2:]

    def _rendered(self, chosen: np.ndarray, theta: Tensor) -> Tensor:
        """The chosen pictures through `theta`, with an equal share on each kind of fill."""
        images = theta.new_empty(len(chosen), self.pictures.channels, self.side, self.side)
        shares = np.array_split(np.arange(len(chosen)), len(_FILLS))
        for fill, share in zip(_FILLS, shares, strict=True):
            upright = self.pictures.batch(chosen[share], self.device)
            if fill != "colour" and fill != "picture":
                images[share] = self._warped(upright, theta[share], fill)
                continue
            with_alpha = torch.cat([upright, torch.ones_like(upright[:, :1])], dim=1)
            warped = self._warped(with_alpha, theta[share], "zeros")
            behind = self._colours(len(share)) if fill == "colour" else self._others(len(share))
            images[share] = warped[:, :-1] + (1 - warped[:, -1:]) * behind
        return images

    def _colours(self, count: int) -> Tensor:
        """Plain backgrounds. About a third of them are black or white."""
        greys = self.rng.uniform(-0.3, 1.3, (count, 1, 1, 1))
        tints = self.rng.normal(0, 0.15, (count, self.pictures.channels, 1, 1))
        return self._tensor(greys + tints).clamp(0, 1)

    def _others(self, count: int) -> Tensor:
        """Other pictures as backgrounds, each under a random affine map."""
        others = self.pictures.batch(self.rng.integers(len(self.pictures), size=count), self.device)
        theta = affine(self.rng.normal(0, 0.5, (count, 2, 2)), self.rng.uniform(-1, 1, (count, 2)))
        return self._warped(others, self._tensor(theta), "reflection")

    def _recoloured(self, images: Tensor) -> Tensor:
        """With mixed channels and some noise, so that pictures are harder to learn by heart."""
        count, channels = images.shape[:2]
        mixes = np.eye(channels) + self.rng.normal(0, _COLOUR_MIXING, (count, channels, channels))
        mixed = (self._tensor(mixes) @ images.flatten(2)).view_as(images)
        noise = self._tensor(self.rng.standard_normal(images.shape[1:], np.float32))
        amounts = self._tensor(self.rng.uniform(-_NOISE, _NOISE, (count, 1, 1, 1)))
        return mixed.addcmul_(noise, amounts)

    def _letterboxed(self, images: Tensor, boxes: Tensor) -> Tensor:
        """Black outside each image's central box, whose (N, 2) sides are shares of the frame."""
        centres = (torch.arange(self.side, device=self.device) * 2 + 1) / self.side - 1
        in_columns, in_rows = (centres.abs() < boxes[:, :, None]).unbind(dim=1)
        return images.mul_((in_rows[:, :, None] & in_columns[:, None, :])[:, None])

    def _warped(self, images: Tensor, theta: Tensor, padding: Padding) -> Tensor:
        sampling = Sampling((self.side, self.side), padding=padding)
        return sample(images, theta[:, None, None], sampling)

    def _some(self, count: int, share: float) -> np.ndarray:
        return self.rng.random(count) < share

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).float().to(self.device)


def _matrices(kind: Poses, poses: np.ndarray) -> np.ndarray:
    """A frame of 2 x 2 pixels spans -0.5..1.5, so only its origin needs to move."""
    return affine(1, -0.5) @ kind.matrices(poses, Size(2, 2)) @ affine(1, 0.5)


def _scaling(factors: np.ndarray) -> np.ndarray:
    """(N, 3, 3), from (N, 2) factors along x and y."""
    return affine(factors[:, None] * np.eye(2))
