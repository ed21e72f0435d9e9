"""Nearest neighbours by tangent distance."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from ptl_cli.datasets.dataset import Examples
from ptl_cli.errors import InputError
from ptl_cli.parallel import slices
from ptl_cli.progress import OnProgress, Progress, ignore_progress
from ptl_cli.tangent.deformation import deformation_distances
from ptl_cli.tangent.estimator import Arrays, TangentClassifier, Trial
from ptl_cli.tangent.motions import background_of
from ptl_cli.tangent.options import Variant
from ptl_cli.tangent.pairwise import Metric, Neighbours
from ptl_cli.tangent.space import Space

_CANDIDATES, _SKETCH_SIDE = 100, 12
_TIE_BREAK = 1e-3  # unequal images can be no deformation apart
_VOTE_POWER = 8
_BAND = 2500  # queries between reports of progress
_TRIED_NEIGHBOURS = (1, 3, 5, 9)


class TangentKNN(TangentClassifier):
    """The nearest training images vote, each by its distance to the power of -8.

    Args:
        n_neighbors: how many vote.
        rerank: take 100 candidates by one-sided distance at 12 px, and rank them by tangent and
            local-deformation distance together. Otherwise search exactly, by the first alone.
        variant, tangents, smooth, size, margin: as in `pairwise_tangent_distances`.
        image_shape: (H, W) or (H, W, C), for flat rows that are not square grey images.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        rerank: bool = True,
        variant: Variant = "two-sided",
        tangents: str | Sequence[str] = "classic",
        smooth: float | None = None,
        size: int | None = None,
        margin: float | None = None,
        image_shape: Sequence[int] | None = None,
    ) -> None:
        self.n_neighbors, self.rerank = n_neighbors, rerank
        self.variant, self.tangents, self.smooth = variant, tangents, smooth
        self.size, self.margin, self.image_shape = size, margin, image_shape

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each class's share of the vote."""
        return self.class_scores(X)

    def kneighbors(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The voters' distances and their indices in the training set, the nearest first."""
        found = self._nearest(self._queries(X), self.n_neighbors, ignore_progress)
        return found.distances, found.indices

    def check(self, count: int) -> None:
        if not isinstance(self.n_neighbors, Integral) or self.n_neighbors < 1:
            raise InputError(f"n_neighbors must be 1 or more, got {self.n_neighbors!r}")

    def _learn(self, training: Examples, on_progress: OnProgress) -> Arrays:
        return training._asdict()

    def _keep(self, arrays: Arrays) -> None:
        super()._keep(arrays)
        space = self.metric_.space
        coarse = replace(self._options(), size=min(_SKETCH_SIDE, self._options().most_side))
        sketching = Space.for_sizes([space.source], replace(coarse, smooth=None))
        self._sketch_metric = Metric(sketching, "one-sided")
        self._sketches = sketching.fitted(arrays["images"])
        self._background = background_of(arrays["images"])

    def _scores(self, queries: np.ndarray, on_progress: OnProgress) -> np.ndarray:
        return self._votes(self._nearest(queries, self.n_neighbors, on_progress))

    def _trials(
        self,
        training: Examples,
        queries: np.ndarray,
        fixed: Container[str],
        on_progress: OnProgress,
    ) -> Iterator[Trial]:
        self._keep(self._learn(training, on_progress))
        others = () if "n_neighbors" in fixed else _TRIED_NEIGHBOURS
        counts = dict.fromkeys((self.n_neighbors, *others))
        found = self._nearest(queries, max(counts), on_progress)
        for count in counts:
            yield {"n_neighbors": count}, self._votes(found.best(count)).argmax(axis=1)

    def _nearest(self, queries: np.ndarray, count: int, on_progress: OnProgress) -> Neighbours:
        if not self.rerank:
            return self.metric_.nearest(queries, self.arrays_["images"], count, on_progress)
        found, total = [], len(queries)
        for band in slices(total, _BAND):
            found.append(self._reranked(queries[band], max(count, _CANDIDATES)).best(count))
            on_progress(Progress(band.stop, total, f"{band.stop:,} of {total:,} images"))
        return Neighbours(*map(np.concatenate, zip(*found, strict=True)))

    def _reranked(self, queries: np.ndarray, count: int) -> Neighbours:
        images, sketches = self.arrays_["images"], self._sketch_metric.space.fitted(queries)
        picks = self._sketch_metric.nearest(sketches, self._sketches, count).indices
        tangent = self.metric_.listed(queries, images, picks)
        deformation = deformation_distances(queries, images, picks, self._background)
        return Neighbours(picks, np.cbrt(tangent * (deformation + _TIE_BREAK * tangent) ** 2))

    def _votes(self, found: Neighbours) -> np.ndarray:
        distances = found.distances + np.finfo(np.float32).tiny
        weights = (distances[:, :1] / distances) ** _VOTE_POWER
        votes = np.zeros((len(weights), len(self.classes_)))
        voters = np.arange(len(weights))[:, None], self.arrays_["labels"][found.indices]
        np.add.at(votes, voters, weights)
        return votes / votes.sum(axis=1, keepdims=True)
