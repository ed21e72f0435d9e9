"""What the two scikit-learn classifiers share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ptl_cli.datasets.dataset import Examples
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.images.picture import with_channels
from ptl_cli.progress import OnProgress, ignore_progress
from ptl_cli.tangent.arrays import as_images, as_numbers, check_scales
from ptl_cli.tangent.options import DistanceOptions, Variant
from ptl_cli.tangent.pairwise import Metric
from ptl_cli.tangent.space import Space

Arrays = Mapping[str, np.ndarray]
Trial = tuple[dict[str, Any], np.ndarray]  # some parameters, and the class numbers they predict


class TangentClassifier(ClassifierMixin, BaseEstimator, ABC):
    """Takes (n, H, W) or (n, H, W, C) images, or flat rows of `image_shape`, by default square."""

    variant: Variant
    tangents: str | Sequence[str]
    smooth: float | None
    size: int | None
    margin: float | None
    image_shape: Sequence[int] | None
    _fitted_type: np.dtype | None = None  # a restored model gets its images prepared

    def fit(self, X: ArrayLike, y: ArrayLike, on_progress: OnProgress = ignore_progress) -> Self:
        self._keep(self._learn(self._begin(X, y), on_progress))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self.class_scores(X).argmax(axis=1)
        return self.classes_[best]

    def class_scores(self, X: ArrayLike, on_progress: OnProgress = ignore_progress) -> np.ndarray:
        """(n, classes). The highest is the prediction."""
        return self._scores(self._queries(X), on_progress)

    def trials(
        self,
        X: ArrayLike,
        y: ArrayLike,
        val: ArrayLike,
        fixed: Container[str] = (),
        on_progress: OnProgress = ignore_progress,
    ) -> list[Trial]:
        """Predictions for `val`: with these parameters, then with others near those not `fixed`.

        The trials share their distances. They are made on a copy, so this one stays as it is.
        """
        copy = clone(self)
        training = copy._begin(X, y)
        queries = copy.metric_.space.fitted(copy._unflattened(val))
        return list(copy._trials(training, queries, fixed, on_progress))

    def resolved_params(self) -> dict[str, Any]:
        """The parameters, with the values that fitting gave to those that were None."""
        space = self.metric_.space
        resolved: dict[str, Any] = {
            "tangents": space.names,
            "smooth": space.smooth,
            "margin": space.margin,
        }
        shape = space.source.height, space.source.width, self.arrays_["images"].shape[3]
        resolved |= {"size": self._options().most_side, "image_shape": shape}
        return self.get_params() | resolved

    def restore(self, arrays: Arrays, classes: np.ndarray) -> Self:
        """As it was when fitted, from its `arrays_`. It must have its resolved parameters."""
        assert self.image_shape
        self._settle(classes, Size(self.image_shape[1], self.image_shape[0]))
        self._keep(arrays)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "arrays_")

    @abstractmethod
    def check(self, count: int) -> None:
        """Refuse parameters, or this many training images, before any work."""

    @abstractmethod
    def _learn(self, training: Examples, on_progress: OnProgress) -> Arrays:
        """All that predicting needs. It includes `images`."""

    @abstractmethod
    def _scores(self, queries: np.ndarray, on_progress: OnProgress) -> np.ndarray: ...

    @abstractmethod
    def _trials(
        self,
        training: Examples,
        queries: np.ndarray,
        fixed: Container[str],
        on_progress: OnProgress,
    ) -> Iterator[Trial]: ...

    def _keep(self, arrays: Arrays) -> None:
        self.arrays_ = arrays
        self._extremes = np.array([arrays["images"].min(), arrays["images"].max()])

    def _options(self) -> DistanceOptions:
        return DistanceOptions(self.variant, self.tangents, self.smooth, self.size, self.margin)

    def _settle(self, classes: np.ndarray, source: Size) -> None:
        self.classes_ = classes
        self.metric_ = Metric(Space.for_sizes([source], self._options()), self.variant)

    def _begin(self, X: ArrayLike, y: ArrayLike) -> Examples:
        """The fitted images, and their classes' numbers."""
        images, labels = self._unflattened(X), column_or_1d(y, warn=True)
        check_classification_targets(labels)
        if len(images) != len(labels):
            raise InputError(f"there are {len(images):,} images, but {len(labels):,} labels")
        self.check(len(images))
        classes, numbers = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise InputError(
                f"there is only the class {classes[0]}; a classifier needs two or more"
            )
        self._settle(classes, Size.of(images[0]))
        self.n_features_in_, self._fitted_type = images[0].size, images.dtype
        return Examples(self.metric_.space.fitted(images), numbers)

    def _queries(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        images, source = self._unflattened(X), self.metric_.space.source
        if Size.of(images[0]) != source and np.ndim(X) == 2:
            fitted = f"the {source.width} x {source.height} px that the model was fitted on"
            raise InputError(f"rows of {images[0].size} values are not images of {fitted}")
        queries = self.metric_.space.fitted(images)
        differs = self._fitted_type is not None and self._fitted_type != images.dtype
        check_scales(queries, self._extremes, differ_in_type=differs)
        return with_channels(queries, self.arrays_["images"].shape[3])

    def _unflattened(self, X: ArrayLike) -> np.ndarray:
        array = as_numbers(X, "X")
        if array.ndim == 2:
            shape = self.image_shape or (math.isqrt(array.shape[1]),) * 2
            if math.prod(shape) != array.shape[1]:
                raise InputError(
                    f"rows of {array.shape[1]} values are not images of {tuple(shape)}; "
                    "give (n, H, W) or (n, H, W, C) images, or set image_shape"
                )
            array = array.reshape(len(array), *shape)
        return as_images(array, "X")
