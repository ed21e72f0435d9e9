"""A support vector machine with the Gaussian tangent kernel."""

import itertools
import logging
import math
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ptl_cli.datasets.dataset import Examples
from ptl_cli.errors import InputError
from ptl_cli.parallel import slices
from ptl_cli.progress import OnProgress, in_stage
from ptl_cli.tangent.edges import edge_histograms, squared_distances
from ptl_cli.tangent.estimator import Arrays, TangentClassifier, Trial
from ptl_cli.tangent.machine import scores, solve
from ptl_cli.tangent.memory import check_kernel_fits, most_kernel_side
from ptl_cli.tangent.motions import background_of
from ptl_cli.tangent.options import Variant

_EDGE_SHARE = 0.8  # of the mean squared distance between training images
_SAMPLE = 500  # images, that give the mean
_TRIED = {"epsilon": (1, 0.8, 1.25), "C": (1, 3, 1 / 3)}  # times the current ones
_WINDOWS = ((1, 1), (0, 1), (2, 1), (1, 0), (1, 2))  # in an image padded by a pixel
_MOST_SHIFTED = 25_000
_BAND_ENTRIES, _BLENDED_ENTRIES = 2**25, 2**20
_log = logging.getLogger(__name__)


class _Defaults(NamedTuple):
    cost: float
    epsilon: float  # as a share of the root mean square distance


_WITH_EDGES, _WITHOUT_EDGES = _Defaults(3.0, 0.55), _Defaults(0.5, 0.4)


class TangentSVC(TangentClassifier):
    """With the kernel exp(-d^2 / (2 epsilon^2)), one class against another.

    Args:
        C: the cost of an error. The kernel is not positive definite, and high costs do harm.
        epsilon: in the distance's units. By default a share of the training set's typical one.
        edges: blend d with the distance between histograms of edge directions, which allows for
            local deformation. Otherwise it is the tangent distance alone.
        shifts: fit again, on the support vectors and their copies shifted a pixel each way.
        variant, tangents, smooth, size, margin: as in `pairwise_tangent_distances`.
        image_shape: (H, W) or (H, W, C), for flat rows that are not square grey images.
    """

    edges = False  # in one that was pickled before there were any

    def __init__(
        self,
        C: float | None = None,
        *,
        epsilon: float | None = None,
        edges: bool = True,
        shifts: bool = True,
        variant: Variant = "two-sided",
        tangents: str | Sequence[str] = "classic",
        smooth: float | None = None,
        size: int | None = None,
        margin: float | None = None,
        image_shape: Sequence[int] | None = None,
    ) -> None:
        self.C, self.epsilon, self.edges, self.shifts = C, epsilon, edges, shifts
        self.variant, self.tangents, self.smooth = variant, tangents, smooth
        self.size, self.margin, self.image_shape = size, margin, image_shape

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """(n, classes): contests won, and a fraction for the margins. For two classes, (n,)."""
        found = self.class_scores(X)
        return found[:, 1] if len(self.classes_) == 2 else found

    def resolved_params(self) -> dict[str, Any]:
        return super().resolved_params() | {
            "epsilon": self.arrays_["epsilon"].item(),
            "C": self._cost,
        }

    def check(self, count: int) -> None:
        if self.variant == "one-sided":
            raise InputError("a kernel must be symmetric; use the mean or two-sided variant")
        for name, value in (("the cost", self.C), ("epsilon", self.epsilon)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be a positive number, got {value}")
        check_kernel_fits(count)

    @property
    def _defaults(self) -> _Defaults:
        return _WITH_EDGES if self.edges else _WITHOUT_EDGES

    @property
    def _cost(self) -> float:
        return self.C or self._defaults.cost

    def _learn(self, training: Examples, on_progress: OnProgress) -> Arrays:
        epsilon, weight = self._scales(training.images)
        images, labels, distances = self._final_set(training, epsilon, weight, on_progress)
        support, machine = solve(distances, labels, epsilon, self._cost)
        return {"images": images[support], "edge_weight": np.array(weight), **machine}

    def _scores(self, queries: np.ndarray, on_progress: OnProgress) -> np.ndarray:
        images, weight = self.arrays_["images"], float(self.arrays_.get("edge_weight", 0))
        bands = slices(len(queries), _BAND_ENTRIES // len(images))
        matrices = (self._distances(queries[band], images, weight, on_progress) for band in bands)
        return np.concatenate([scores(matrix, self.arrays_) for matrix in matrices])

    def _trials(
        self,
        training: Examples,
        queries: np.ndarray,
        fixed: Container[str],
        on_progress: OnProgress,
    ) -> Iterator[Trial]:
        epsilon, weight = self._scales(training.images)
        images, labels, distances = self._final_set(training, epsilon, weight, on_progress)
        to_queries = self._distances(queries, images, weight, on_progress)
        factors = ((1,) if name in fixed else tried for name, tried in _TRIED.items())
        for wider, dearer in itertools.product(*factors):
            support, machine = solve(distances, labels, epsilon * wider, self._cost * dearer)
            predicted = scores(to_queries[:, support], machine).argmax(axis=1)
            yield {"epsilon": epsilon * wider, "C": self._cost * dearer}, predicted

    def _scales(self, images: np.ndarray) -> tuple[float, float]:
        """Epsilon, and the weight that gives the histograms' squared distances their share."""
        chosen = images[np.random.default_rng(0).permutation(len(images))[:_SAMPLE]]
        mean = float(np.mean(self.metric_.matrix(chosen, chosen) ** 2)) or 1.0
        epsilon = self.epsilon or self._defaults.epsilon * math.sqrt(mean)
        if not self.edges:
            return epsilon, 0.0
        histograms = edge_histograms(chosen)
        of_edges = float(squared_distances(histograms, histograms).mean())
        return epsilon, _EDGE_SHARE * mean / of_edges if of_edges > 1e-5 else 0.0

    def _distances(
        self, rows: np.ndarray, columns: np.ndarray, weight: float, on_progress: OnProgress
    ) -> np.ndarray:
        distances = self.metric_.matrix(rows, columns, on_progress)
        if weight:
            first, second = edge_histograms(rows), edge_histograms(columns)
            for band in slices(len(rows), _BLENDED_ENTRIES // len(columns)):
                of_edges = weight * squared_distances(first[band], second)
                distances[band] = np.sqrt((1 - _EDGE_SHARE) * distances[band] ** 2 + of_edges)
        return distances

    def _final_set(
        self, training: Examples, epsilon: float, weight: float, on_progress: OnProgress
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What the last fit is on, with the distances among it."""
        images, labels = training
        distances = self._distances(images, images, weight, in_stage(on_progress, "kernel"))
        if not self.shifts:
            return images, labels, distances
        support, _ = solve(distances, labels, epsilon, self._cost)
        if len(support) * len(_WINDOWS) > min(_MOST_SHIFTED, most_kernel_side()):
            _log.info("Leaving out shifted copies: %d support vectors are too many", len(support))
            return images, labels, distances
        del distances
        copies = _with_shifts(images[support], background_of(images))
        distances = self._distances(copies, copies, weight, in_stage(on_progress, "shifted copies"))
        return copies, np.tile(labels[support], len(_WINDOWS)), distances


def _with_shifts(images: np.ndarray, background: np.ndarray) -> np.ndarray:
    count, height, width, channels = images.shape
    padded = np.full((count, height + 2, width + 2, channels), background, np.float32)
    padded[:, 1:-1, 1:-1] = images
    return np.concatenate([padded[:, y : y + height, x : x + width] for y, x in _WINDOWS])
