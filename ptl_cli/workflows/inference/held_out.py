"""Which images an evaluation is on."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ptl_cli.distortion.posed import list_labelled
from ptl_cli.distortion.settings import Distortion, stored_distortion
from ptl_cli.errors import InputError
from ptl_cli.inputs.labelled import LabelledSplit
from ptl_cli.runs.folder import DATA, HELD_OUT, Run
from ptl_cli.workflows.inference.models import Model

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    """Some images of one split."""

    description: str
    split: str
    listed: LabelledSplit
    numbers: list[int]
    all_labels: set[str]  # in any split of the same data
    class_order: tuple[str, ...] | None  # where the data's labels are numbers with names

    @classmethod
    def of(
        cls,
        description: str,
        splits: dict[str, LabelledSplit],
        split: str,
        numbers: list[int] | None = None,
    ) -> Self:
        """Take the images with those `numbers` from one of `splits`, or else all of its images."""
        listed, labels = splits[split], {one for own in splits.values() for one in own.labels}
        chosen = list(range(len(listed))) if numbers is None else numbers
        return cls(description, split, listed, chosen, labels, listed.class_order)


def given_images(source: str, split: str | None, distortion: Distortion | None) -> Trial:
    """By default the test split, or else the next best."""
    splits = list_labelled(source, distortion)
    name = split or next(name for name in ("test", "val", "train") if name in splits)
    if name not in splits:
        raise InputError(f"{source} has no {name} split, only {' and '.join(splits)}")
    description = f"{source}, {name} split" if len(splits) > 1 else source
    return Trial.of(description, splits, name)


def own_images(run: Run, split: str | None) -> Trial:
    """The run's test images, or else those that it validated on."""
    with run.rebuilding():
        source, counts = run.settings["data"]["source"], run.settings["data"]["counts"]
    name = split or next((name for name in ("test", "val") if name in counts), "test")
    if name not in counts:
        raise InputError(f"{run.path} has no {name} images; give DATA to evaluate on")
    if Path(source).is_absolute() and not Path(source).exists():
        raise InputError(f"the data of {run.path}, {source}, is gone; give DATA to evaluate on")
    splits = list_labelled(source, stored_distortion(run.settings.get("distortion")))
    if name == "val" and not split:
        if name not in splits and run.settings.get("training", {}).get("includes_val_indices"):
            cause = f"{run.path} has no test images, and its final fit had all the others"
            raise InputError(f"{cause}; give DATA to evaluate on, or train with --test-share")
        _log.info("The run has no test images, so these are the ones that chose its settings")
    if name != "train" and name in splits:
        return Trial.of(f"{source}, {name} split", splits, name)
    held = _held_numbers(run, splits["train"])
    held["train"] = sorted(set(range(len(splits["train"]))).difference(*held.values()))
    # The split stays "train", for which their poses were drawn.
    return Trial.of(f"{source}, the run's {name} images", splits, "train", held[name])


def match_labels(model: Model, trial: Trial) -> np.ndarray:
    """Return the right output for each listed image, and name the model's outputs if need be.

    Outputs without names follow the classes of all splits, since a test split may lack some.
    """
    labels = {trial.listed.labels[number] for number in trial.numbers}
    if model.outputs.origin == "unknown":
        labels |= trial.all_labels
    model.outputs, numbers = model.outputs.matched(
        labels, trial.class_order, trial.description, is_folder=trial.listed.pixels is None
    )
    return np.array([numbers.get(label, -1) for label in trial.listed.labels])


def _held_numbers(run: Run, train: LabelledSplit) -> dict[str, list[int]]:
    """Files go by name, since their folder may have changed since."""
    if train.pixels is not None:
        arrays = run.arrays(DATA)
        held = {
            name: arrays.get(f"{name}_indices", np.empty(0)).tolist() for name in ("val", "test")
        }
        if sum(map(len, held.values())) + run.settings["data"]["counts"]["train"] != len(train):
            raise InputError(f"the data of {run.path} has changed; give DATA to evaluate on")
        return held
    numbers = {name: number for number, name in enumerate(train.names)}
    with run.rebuilding():
        names = json.loads((run.path / HELD_OUT).read_bytes())
    if gone := [file for files in names.values() for file in files if file not in numbers]:
        _log.info("%s of the held-out files are gone, such as %s", len(gone), gone[0])
    return {
        split: sorted({numbers[file] for file in files if file in numbers})
        for split, files in names.items()
    }
