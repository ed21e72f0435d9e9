"""Test errors of the tangent models through `ptl train`, and of scikit-learn's beside them.

python benchmarks/tangent_classifiers.py usps|mnist [--only knn,plain,svm,plain-svm,peers]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from ptl_cli.progress import ignore_progress
from ptl_cli.tangent.options import DistanceOptions
from ptl_cli.tangent.space import Space
from ptl_cli.workflows.training.choice import choose_model
from ptl_cli.workflows.training.data import choose_held_out
from ptl_cli.workflows.training.job import checked_source
from ptl_cli.workflows.training.options import TrainOptions

FLAGS = {
    "knn": "--model tangent-knn",
    "plain": "--model tangent-knn --no-rerank --neighbours 1",
    "svm": "--model tangent-svm",
    "plain-svm": "--model tangent-svm --no-edges",
}
PEERS = {
    "Euclidean k-NN": (KNeighborsClassifier(weights="distance"), {"n_neighbors": [1, 3, 5, 9]}),
    "RBF SVM": (SVC(), {"C": [1, 10, 100]}),
}


def ours(data, flags):
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["train", data, *flags.split(), "-o", folder, "--json"]
        process = subprocess.Popen(
            [sys.executable, "-m", "ptl_cli", *arguments], stdout=subprocess.PIPE
        )
        result = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    cost = f"{usage.ru_utime + usage.ru_stime:.0f} s | {usage.ru_maxrss * 1024 / 1e9:.2f} GB"
    print(f"| {flags} | {1 - result['test_accuracy']:.2%} | {cost} |", flush=True)


def peers(name):
    """On the same smoothed images, with their settings chosen on the same validation images."""
    options = TrainOptions(name, model="tangent-knn")
    source = checked_source(options)
    preprocessing = choose_model(options, source)[1]
    loaded = source.load(preprocessing, ignore_progress)
    space = Space.for_sizes([preprocessing.size], DistanceOptions())
    train, test = loaded["train"].examples, loaded["test"].examples
    known, unknown = (
        space.points(space.fitted(split.images)).reshape(len(split.labels), -1).astype("float32")
        for split in (train, test)
    )
    folds = np.full(len(known), -1)
    folds[choose_held_out(loaded, source.classes, options)["val"]] = 0
    for peer, (estimator, grid) in PEERS.items():
        started = time.process_time()
        search = GridSearchCV(estimator, grid, cv=PredefinedSplit(folds)).fit(known, train.labels)
        error = 1 - search.score(unknown, test.labels)
        seconds = time.process_time() - started
        print(f"| {peer}, {search.best_params_} | {error:.2%} | {seconds:.0f} s | |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a named set, from $PTL_DATA_DIR, or an .npz")
    parser.add_argument("--only", default="knn,plain,svm,plain-svm,peers")
    options = parser.parse_args()
    print("| model | test error | CPU time | peak memory |")
    for part in options.only.split(","):
        peers(options.data) if part == "peers" else ours(options.data, FLAGS[part])
