"""A fitted support vector machine as plain arrays: libsvm finds them, and NumPy uses them."""

from collections.abc import Mapping

import numpy as np
from sklearn.svm import SVC

from ptl_cli.parallel import slices

_BAND_ENTRIES = 2**22


def solve(
    distances: np.ndarray, labels: np.ndarray, epsilon: float, cost: float
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Which training images are support vectors, in order of class; and the machine."""
    fitted = SVC(C=cost, kernel="precomputed").fit(_kernel(distances, epsilon), labels)
    sign = -1 if len(fitted.classes_) == 2 else 1  # scikit-learn reverses libsvm's for two classes
    return fitted.support_, {
        "labels": labels[fitted.support_],
        "coefficients": sign * fitted.dual_coef_,
        "intercepts": sign * fitted.intercept_,
        "epsilon": np.array(epsilon),
    }


def scores(distances: np.ndarray, machine: Mapping[str, np.ndarray]) -> np.ndarray:
    """(n, classes), from the distances to the support vectors.

    Contests won, plus less than a third for the margins, which breaks ties. Of two classes, each
    has its margin.
    """
    classes, tallies = len(machine["coefficients"]) + 1, []
    for band in slices(len(distances), _BAND_ENTRIES // max(distances.shape[1], classes**2)):
        margins = _margins(distances[band], machine)
        wins, total = (margins > 0).sum(axis=2), margins.sum(axis=2)
        tallies.append(total if classes == 2 else wins + total / (3 * (np.abs(total) + 1)))
    return np.concatenate(tallies)


def _margins(distances: np.ndarray, machine: Mapping[str, np.ndarray]) -> np.ndarray:
    """(n, classes, classes): by how much each class beats each other."""
    kernel, coefficients = _kernel(distances, machine["epsilon"].item()), machine["coefficients"]
    classes = np.arange(len(coefficients) + 1)
    sums = np.zeros((len(kernel), len(classes), len(classes)))
    for label in classes:
        own = machine["labels"] == label  # they have a coefficient for every class but their own
        sums[:, label, classes != label] = kernel[:, own] @ coefficients[:, own].T
    upper = np.triu(sums + sums.mT)
    upper[:, *np.triu_indices(len(classes), 1)] += machine["intercepts"]
    return upper - upper.mT


def _kernel(distances: np.ndarray, epsilon: float) -> np.ndarray:
    """With one new array, since it may fill most of the memory."""
    kernel = np.divide(distances, epsilon * np.sqrt(2), dtype=np.float64)
    np.negative(np.square(kernel, out=kernel), out=kernel)
    return np.exp(kernel, out=kernel)
