"""A fitted classifier as a run stores it: parameters in JSON, and plain arrays."""

import numpy as np

from ptl_cli.parallel import slices
from ptl_cli.runs.folder import MODEL, Run
from ptl_cli.tangent.arrays import as_unit
from ptl_cli.tangent.estimator import Arrays, TangentClassifier
from ptl_cli.tangent.knn import TangentKNN
from ptl_cli.tangent.svm import TangentSVC

_IMAGES_AT_A_TIME = 1024
ESTIMATORS: dict[str, type[TangentClassifier]] = {
    "tangent-knn": TangentKNN,
    "tangent-svm": TangentSVC,
}


def arrays_of(estimator: TangentClassifier) -> Arrays:
    """Images that came from 8 bits go back to them."""
    images = estimator.arrays_["images"]
    small = np.empty(images.shape, np.uint8)
    for part in slices(len(images), _IMAGES_AT_A_TIME):
        small[part] = (images[part] * 255 + 0.5).clip(0, 255)
        if not np.array_equal(as_unit(small[part]), images[part]):
            return estimator.arrays_
    return {**estimator.arrays_, "images": small}


def load_estimator(run: Run) -> TangentClassifier:
    """It predicts the classes' numbers."""
    parameters, arrays = dict(run.settings["model"]), run.arrays(MODEL)
    if parameters["name"] == "tangent-svm":
        parameters.setdefault("edges", False)  # before version 4
    estimator = ESTIMATORS[parameters.pop("name")](**parameters)
    classes = np.arange(len(run.settings["classes"]))
    return estimator.restore({**arrays, "images": as_unit(arrays["images"])}, classes)
