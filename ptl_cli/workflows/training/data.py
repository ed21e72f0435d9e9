"""Dividing loaded images into those to train, validate and test on, without leaks."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from textwrap import shorten

import numpy as np

from ptl_cli.datasets import groups
from ptl_cli.datasets.dataset import Subset
from ptl_cli.datasets.splits import hold_out
from ptl_cli.distortion.settings import Distortion
from ptl_cli.networks.preprocessing import Preprocessing
from ptl_cli.runs import folder
from ptl_cli.workflows.training.options import TrainOptions
from ptl_cli.workflows.training.sources import Loaded

_VAL_SHARE, _MOST_VAL_IMAGES = 0.1, 5000
_EXAMPLES = 6  # images that a run keeps, to draw its views on
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingData:
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    distortion: Distortion | None
    loaded: Mapping[str, Loaded]
    held: Mapping[str, np.ndarray]  # the rows of "train" that serve as "val" and as "test"

    @cached_property
    def splits(self) -> dict[str, Subset]:
        splits = {name: Subset.all_of(split.examples) for name, split in self.loaded.items()}
        held = {name: Subset(splits["train"].examples, rows) for name, rows in self.held.items()}
        train = self.without(*self.held)
        return splits | {name: subset for name, subset in held.items() if subset} | {"train": train}

    def without(self, *held: str) -> Subset:
        """The source's training images, except some that are held out."""
        whole = Subset.all_of(self.loaded["train"].examples)
        rows = np.concatenate([self.held[name] for name in held])
        return Subset(whole.examples, np.delete(whole.rows, rows))

    @property
    def failures(self) -> list[str]:
        return [reason for split in self.loaded.values() for reason in split.failures]

    @property
    def fingerprint(self) -> str:
        """Of all that decides the weights."""
        learned = [split for name, split in self.loaded.items() if name != "test"]
        arrays = [array for split in learned for array in (split.digests, split.examples.labels)]
        return hashlib.sha256(np.concatenate(arrays).tobytes()).hexdigest()

    def summary(self, options: TrainOptions) -> str:
        size = f"{self.preprocessing.width} x {self.preprocessing.height} px"
        distorted = f", distorted by {options.distortion}" if self.distortion else ""
        names = shorten(", ".join(self.classes), 60)
        details = f"{size}{distorted}; {len(self.classes)} classes: {names}"
        return f"{len(self.splits['train']):,} images of {options.source} ({details})"

    def write(self, run: folder.Run, learned: Subset) -> None:
        """The split, what tells the images that were `learned` from others, and a few examples."""
        train, shown = self.loaded["train"], self.splits.get("val", learned)
        examples = shown.read(np.unique(shown.labels, return_index=True)[1][:_EXAMPLES])
        arrays = {f"{name}_indices": rows for name, rows in self.held.items()}
        arrays["digests"] = np.unique(train.digests[learned.rows])
        if run.settings["kind"] == "network":
            arrays["examples"] = self.preprocessing.scaled(examples.images)
            arrays["example_labels"] = examples.labels
        run.write_arrays(folder.DATA, arrays)
        if train.names:
            names = {name: [train.names[row] for row in rows] for name, rows in self.held.items()}
            run.write(folder.HELD_OUT, json.dumps(names, indent=0).encode())


def choose_held_out(
    loaded: Mapping[str, Loaded], classes: Sequence[str], options: TrainOptions
) -> dict[str, np.ndarray]:
    train = loaded["train"]
    labels = train.examples.labels
    together = groups.related(
        train.names, train.origins, train.digests, train.sketches, labels, options.group
    )
    rows = np.arange(len(labels))
    shares = {"test": options.test_share, "val": min(_VAL_SHARE, _MOST_VAL_IMAGES / len(rows))}
    held = dict.fromkeys(shares, rows[:0])
    for name, share in shares.items():
        if name in loaded or not share:
            continue
        # Runs with different seeds share one test set.
        seed = options.seed if name == "val" else 0
        chosen = hold_out(labels[rows], together[rows], share, seed)
        held[name], rows = rows[chosen], rows[~chosen]
        if lacking := [classes[one] for one in np.setdiff1d(labels, labels[held[name]])]:
            cause = "too few distinct images, since those alike in name or look stay together"
            _log.info("No %s images for %s: %s", name, shorten(", ".join(lacking), 60), cause)
    for name, split in loaded.items():
        if name != "train" and (count := np.isin(split.digests, train.digests).sum()):
            _log.info(
                "%s of the %s images are also in train, which flatters their score", count, name
            )
    return held
