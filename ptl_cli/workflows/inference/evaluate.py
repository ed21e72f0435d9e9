"""`ptl eval`: how well a classifier does on labelled images, upright and from an angle."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ptl_cli.distortion.settings import Distortion, parse_distortion, stored_distortion
from ptl_cli.errors import InputError, require_choice
from ptl_cli.geometry.poses import camera_ranges
from ptl_cli.images.colours import Fill, parse_fill
from ptl_cli.images.write import write_pages
from ptl_cli.inputs.collection import paths_read
from ptl_cli.progress import OnProgress, ignore_progress
from ptl_cli.reports.evaluation import Mistake, draw_confusion, draw_mistakes, draw_sweeps
from ptl_cli.results.output_folder import EVALUATION, OutputFolder
from ptl_cli.text import one_line
from ptl_cli.workflows.inference import sweeps
from ptl_cli.workflows.inference.classes import readable
from ptl_cli.workflows.inference.held_out import Trial, given_images, match_labels, own_images
from ptl_cli.workflows.inference.loading import ModelOptions, model_stem
from ptl_cli.workflows.inference.models import Model
from ptl_cli.workflows.inference.scoring import Scored
from ptl_cli.workflows.inference.sweeps import Point
from ptl_cli.workflows.inference.trials import Viewpoint, ask, posed

VERSION = 1
_RECORD, _CONFUSION, _MISTAKES, _SWEEP = "eval.json", "confusion.png", "mistakes.png", "sweep.png"
_MOST_MISTAKES = 24
_MOST_CLASSES = 2000  # beyond it, the confusion matrix has only the classes that occur


@dataclass(frozen=True)
class EvalOptions:
    data: str | None = None
    split: str | None = None
    distort: str | None = None
    distort_seed: int | None = None
    sweeps: Sequence[str] = ()
    angles: Mapping[str, Sequence[float]] = field(default_factory=dict)  # tilt, pan, roll, fov
    fill: str | None = None

    def __post_init__(self) -> None:
        for name in self.sweeps:
            require_choice("--sweep", name, sweeps.SWEPT_NAMES)
        swept = {name: 0 for name in self.sweeps if name in sweeps.ANGLES}
        ends = {name: sorted(ends) if name in swept else ends for name, ends in self.angles.items()}
        Distortion(camera=camera_ranges(**swept | ends))  # which checks them
        if self.distort and any(name in self.held_angles for name in sweeps.ANGLES):
            raise InputError("give either --distort or camera angles, not both")

    @property
    def held_angles(self) -> dict[str, Sequence[float]]:
        """Those that apply to every image. A swept angle's flag gives the sweep's span instead."""
        return {name: ends for name, ends in self.angles.items() if name not in self.sweeps}

    @property
    def points(self) -> list[Point]:
        return [
            Point(name, value)
            for name in dict.fromkeys(self.sweeps)
            for value in (
                sweeps.STRENGTHS
                if name == "strength"
                else sweeps.swept_angles(self.angles.get(name))
            )
        ]


def evaluate(
    name: str,
    model_options: ModelOptions,
    options: EvalOptions,
    output: Path | None = None,
    overwrite: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> dict[str, Any]:
    """Score the model `name`, write the pictures, and return the figures."""
    fill = parse_fill(options.fill) if options.fill else None
    model = model_options.load(name)
    own_data = model.run.settings.get("data", {}).get("source") if model.run else None
    inputs = paths_read([options.data or own_data or "."])
    folder = OutputFolder(EVALUATION, output, overwrite, inputs, f"{model_stem(name)}-eval")
    trial, main, swept = _plan(model, options, fill)
    truths = match_labels(model, trial)
    mistakes: list[Mistake] = []

    def keep_if_wrong(number: int, scored: Scored) -> None:
        if (said := scored.shares.argmax()) != truths[number]:
            labels = readable(model.names[truths[number]]), readable(model.names[said])
            file = Path(trial.listed.names[number]).name
            mistakes.append(Mistake(file, *labels, scored.shares[said], scored.pixels))
            mistakes.sort(key=lambda mistake: -mistake.score)
            del mistakes[_MOST_MISTAKES:]

    answers = ask(model, trial, [main, *swept.values()], on_progress, keep_if_wrong)
    truth, are_known = truths[answers.numbers], model.trained_on(answers.digests)
    record = {
        "version": VERSION,
        "run": model.title,
        "data": trial.description,
        "preparation": model.preparation,
        "output": str(folder.path),
        **_figures(truth, answers.said[main], model.names),
        "failures": answers.failures,
        "trained_on": None if are_known is None else int(are_known.sum()),
    }
    if swept:
        results = {point: answers.said[view] == truth for point, view in swept.items()}
        record |= {"sweep": sweeps.sweep_entries(results), "breaks": sweeps.find_breaks(results)}
    with folder.writing() as aside:
        _draw(aside, record, mistakes, one_line(Path(model.title).name))
        (aside / _RECORD).write_text(json.dumps(record))
    return record | {"output": str(folder.path)}


def _plan(
    model: Model, options: EvalOptions, fill: Fill | None
) -> tuple[Trial, Viewpoint, dict[Point, Viewpoint]]:
    """Choose the images, the viewpoint of the main score, and that of each point of the sweeps."""
    own = stored_distortion(model.run.settings.get("distortion")) if model.run else None
    seed = (own.seed if own else 0) if options.distort_seed is None else options.distort_seed
    held, angled_fill = options.held_angles, fill or sweeps.DEFAULT_FILL
    by_angles, distortion = sweeps.camera_distortion(held, angled_fill, seed), None
    if options.distort:
        distortion = parse_distortion(options.distort, seed)
    elif own and not (options.data or any(name in held for name in sweeps.ANGLES)):
        distortion = replace(own, seed=seed)  # a run's own distortion goes with its own images
    if distortion and fill:
        distortion = replace(distortion, fill=fill)
    if options.data:
        trial = given_images(options.data, options.split, distortion)
    elif model.run:
        trial = own_images(model.run, options.split)
    else:
        raise InputError(f"give DATA to evaluate {model.title} on, such as a folder of classes")
    main = posed(by_angles or distortion, trial, exactly=by_angles is None)
    swept = {
        point: posed(point.distortion(held, angled_fill, seed), trial) for point in options.points
    }
    return trial, main, swept


def _figures(truth: np.ndarray, said: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    """A class with no images has no accuracy, and no part in the balanced one."""
    listed = np.arange(len(names)) if len(names) <= _MOST_CLASSES else np.union1d(truth, said)
    confusion = np.zeros((len(listed),) * 2, int)
    np.add.at(confusion, (listed.searchsorted(truth), listed.searchsorted(said)), 1)
    classes = [names[number] for number in listed.tolist()]
    counts, rights = confusion.sum(axis=1).tolist(), confusion.diagonal().tolist()
    per_class = {
        name: {"accuracy": right / count, "count": count}
        for name, right, count in zip(classes, rights, counts, strict=True)
        if count
    }
    return {
        **sweeps.accuracy_and_error(said == truth),
        "balanced_accuracy": float(np.mean([one["accuracy"] for one in per_class.values()])),
        "count": len(truth),
        "per_class": per_class,
        "classes": classes,
        "confusion": confusion.tolist(),
    }


def _draw(folder: Path, record: Mapping[str, Any], mistakes: list[Mistake], name: str) -> None:
    title, confusion = f"{name}: {record['accuracy']:.2%}", np.array(record["confusion"])
    classes = list(map(readable, record["classes"]))
    write_pages(folder / _CONFUSION, [draw_confusion(confusion, classes, title)])
    if mistakes:
        write_pages(folder / _MISTAKES, [draw_mistakes(mistakes)])
    if "sweep" in record:
        title = f"{name} on {record['count']:,} images"
        write_pages(folder / _SWEEP, [draw_sweeps(record["sweep"], record["breaks"], title)])
