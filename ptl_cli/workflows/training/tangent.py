"""Training a tangent model: settings are chosen on validation data, and then it is fitted."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np

from ptl_cli.datasets.dataset import Examples, Subset
from ptl_cli.progress import OnProgress, in_stage
from ptl_cli.runs import folder
from ptl_cli.workflows.training.data import TrainingData
from ptl_cli.workflows.training.options import TrainOptions
from ptl_cli.workflows.training.record import Destination, Results, shared_settings

if TYPE_CHECKING:
    from ptl_cli.tangent.estimator import Trial

_PARAMETERS = {"neighbours": "n_neighbors", "cost": "C"}  # where scikit-learn has its own names
_log = logging.getLogger(__name__)


def train_tangent(
    options: TrainOptions,
    data: TrainingData,
    destination: Destination,
    on_progress: OnProgress,
) -> tuple[folder.Run, Results]:
    from ptl_cli.tangent import storage

    output = destination.folder(str(options.model))
    given = {_PARAMETERS.get(name, name): value for name, value in options.model_options.items()}
    preprocessing, whole = data.preprocessing, data.without("test")
    estimator = storage.ESTIMATORS[str(options.model)](**given, size=options.size, margin=0)
    estimator.check(len(whole))
    _log.info("Training %s on %s", options.model, data.summary(options))

    def unit(subset: Subset) -> Examples:
        return Examples(preprocessing.scaled(subset.read().images), subset.labels)

    fitting_from, val, metrics, val_accuracy = time.perf_counter(), data.splits.get("val"), [], None
    if val:
        validating = in_stage(on_progress, "validating")
        trials = estimator.trials(*unit(data.splits["train"]), unit(val).images, given, validating)
        metrics = [{**tried, "val_accuracy": _accuracy(said, val)} for tried, said in trials]
        chosen, predicted = _chosen(trials, val.labels)
        estimator.set_params(**chosen)
        val_accuracy = _accuracy(predicted, val)
    estimator.fit(*unit(whole), in_stage(on_progress, "fitting"))
    pace = len(whole) / (time.perf_counter() - fitting_from)

    test, test_accuracy = data.splits.get("test"), None
    if test:
        scores = estimator.class_scores(unit(test).images, in_stage(on_progress, "testing"))
        test_accuracy = _accuracy(scores.argmax(axis=1), test)

    results = Results(val_accuracy, test_accuracy, time.perf_counter() - destination.started, pace)
    own = {
        "kind": "tangent",
        "classes": data.classes,
        "preprocessing": asdict(preprocessing),
        "model": {"name": options.model, **estimator.resolved_params()},
        "layers": [],
        "training": {"includes_val_indices": True},
    }
    with folder.writing_run(
        output, own | shared_settings(options, data) | {"results": asdict(results)}
    ) as run:
        run.write_arrays(folder.MODEL, storage.arrays_of(estimator))
        data.write(run, whole)
        if metrics:
            run.write_metrics(metrics)
    return folder.open_run(output.path), results


def _chosen(trials: Sequence["Trial"], labels: np.ndarray) -> "Trial":
    """The best, if it beats the first by over a standard error: errors here are few."""
    right = [predicted == labels for _, predicted in trials]
    best = int(np.argmax(np.sum(right, axis=1)))
    gain, changed = right[best].sum() - right[0].sum(), np.sum(right[best] != right[0])
    return trials[best if gain > math.sqrt(changed) else 0]


def _accuracy(predicted: np.ndarray, split: Subset) -> float:
    return float(np.mean(predicted == split.labels))
