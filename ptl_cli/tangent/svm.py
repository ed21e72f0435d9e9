"""A support vector machine with the Gaussian tangent kernel."""

import itertools
import logging
import math
from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ptl_cli.batch import OnProgress, in_stage, slices
from ptl_cli.datasets.dataset import Examples
from ptl_cli.errors import InputError
from ptl_cli.tangent.estimator import Arrays, TangentClassifier, Trial
from ptl_cli.tangent.machine import scores, solve
from ptl_cli.tangent.memory import check_kernel_fits, most_kernel_side
from ptl_cli.tangent.motions import background_of
from ptl_cli.tangent.options import Variant

_EPSILON_SHARE = 0.4  # of the root mean square distance between training images
_EPSILON_SAMPLE = 500
_TRIED = {"epsilon": (1, 0.8, 1.25), "C": (1, 3, 1 / 3)}  # times the current ones
_WINDOWS = ((1, 1), (0, 1), (2, 1), (1, 0), (1, 2))  # in an image padded by a pixel
_MOST_SHIFTED = 25_000
_BAND_ENTRIES = 2**25
_log = logging.getLogger(__name__)


class TangentSVC(TangentClassifier):
    """With the kernel exp(-d^2 / (2 epsilon^2)), one class against another.

    Args:
        C: the cost of an error. The kernel is not positive definite, and high costs do harm.
        epsilon: in the distance's units. By default 0.4 of the typical one in the training set.
        shifts: fit again, on the support vectors and their copies shifted a pixel each way.
        variant, tangents, smooth, size, margin: as in `pairwise_tangent_distances`.
        image_shape: (H, W) or (H, W, C), for flat rows that are not square grey images.
    """

    def __init__(
        self,
        C: float = 0.5,
        *,
        epsilon: float | None = None,
        shifts: bool = True,
        variant: Variant = "two-sided",
        tangents: str | Sequence[str] = "classic",
        smooth: float | None = None,
        size: int | None = None,
        margin: float | None = None,
        image_shape: Sequence[int] | None = None,
    ) -> None:
        self.C, self.epsilon, self.shifts = C, epsilon, shifts
        self.variant, self.tangents, self.smooth = variant, tangents, smooth
        self.size, self.margin, self.image_shape = size, margin, image_shape

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """(n, classes): contests won, and a fraction for the margins. For two classes, (n,)."""
        found = self.class_scores(X)
        return found[:, 1] if len(self.classes_) == 2 else found

    def resolved_params(self) -> dict[str, Any]:
        return super().resolved_params() | {"epsilon": self.arrays_["epsilon"].item()}

    def check(self, count: int) -> None:
        if self.variant == "one-sided":
            raise InputError("a kernel must be symmetric; use the mean or two-sided variant")
        for name, value in (("the cost", self.C), ("epsilon", self.epsilon)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be a positive number, got {value}")
        check_kernel_fits(count)

    def _learn(self, training: Examples, on_progress: OnProgress) -> Arrays:
        epsilon = self.epsilon or self._usual_epsilon(training.images)
        images, labels, distances = self._final_set(training, epsilon, on_progress)
        support, machine = solve(distances, labels, epsilon, self.C)
        return {"images": images[support], **machine}

    def _scores(self, queries: np.ndarray, on_progress: OnProgress) -> np.ndarray:
        images = self.arrays_["images"]
        bands = slices(len(queries), _BAND_ENTRIES // len(images))
        matrices = (self.metric_.matrix(queries[band], images, on_progress) for band in bands)
        return np.concatenate([scores(matrix, self.arrays_) for matrix in matrices])

    def _trials(
        self,
        training: Examples,
        queries: np.ndarray,
        fixed: Container[str],
        on_progress: OnProgress,
    ) -> Iterator[Trial]:
        epsilon = self.epsilon or self._usual_epsilon(training.images)
        images, labels, distances = self._final_set(training, epsilon, on_progress)
        to_queries = self.metric_.matrix(queries, images, on_progress)
        factors = ((1,) if name in fixed else tried for name, tried in _TRIED.items())
        for wider, dearer in itertools.product(*factors):
            support, machine = solve(distances, labels, epsilon * wider, self.C * dearer)
            predicted = scores(to_queries[:, support], machine).argmax(axis=1)
            yield {"epsilon": epsilon * wider, "C": self.C * dearer}, predicted

    def _usual_epsilon(self, images: np.ndarray) -> float:
        sample = np.random.default_rng(0).permutation(len(images))[:_EPSILON_SAMPLE]
        chosen = images[sample]
        typical = np.sqrt(np.mean(self.metric_.matrix(chosen, chosen) ** 2))
        return _EPSILON_SHARE * float(typical) or 1.0

    def _final_set(
        self, training: Examples, epsilon: float, on_progress: OnProgress
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What the last fit is on, with the distances among it."""
        images, labels = training
        distances = self.metric_.matrix(images, images, in_stage(on_progress, "kernel"))
        if not self.shifts:
            return images, labels, distances
        support, _ = solve(distances, labels, epsilon, self.C)
        if len(support) * len(_WINDOWS) > min(_MOST_SHIFTED, most_kernel_side()):
            _log.info("Leaving out shifted copies: %d support vectors are too many", len(support))
            return images, labels, distances
        del distances
        copies = _with_shifts(images[support], background_of(images))
        distances = self.metric_.matrix(copies, copies, in_stage(on_progress, "shifted copies"))
        return copies, np.tile(labels[support], len(_WINDOWS)), distances


def _with_shifts(images: np.ndarray, background: np.ndarray) -> np.ndarray:
    count, height, width, channels = images.shape
    padded = np.full((count, height + 2, width + 2, channels), background, np.float32)
    padded[:, 1:-1, 1:-1] = images
    return np.concatenate([padded[:, y : y + height, x : x + width] for y, x in _WINDOWS])
