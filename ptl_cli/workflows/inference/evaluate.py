"""`ptl eval`: how well a run does on labelled images."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ptl_cli.datasets.labels import class_numbers
from ptl_cli.datasets.splits import digest
from ptl_cli.distortion.posed import Posed
from ptl_cli.distortion.settings import Distortion, parse_distortion, stored_distortion
from ptl_cli.errors import InputError, PtlError
from ptl_cli.images.picture import Picture
from ptl_cli.images.write import write_pages
from ptl_cli.inputs.collection import paths_read
from ptl_cli.inputs.names import output_stem
from ptl_cli.progress import OnProgress, ignore_progress, in_stage
from ptl_cli.reports.curves import draw_sweep
from ptl_cli.reports.evaluation import Mistake, draw_confusion, draw_mistakes
from ptl_cli.results.output_folder import EVALUATION, OutputFolder
from ptl_cli.runs.folder import DATA, Run
from ptl_cli.workflows.inference.held_out import Trial, given_images, own_images
from ptl_cli.workflows.inference.models import Model, load_model
from ptl_cli.workflows.inference.scoring import Failed, score_all

VERSION = 1
STRENGTHS = (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4)
_RECORD, _CONFUSION, _MISTAKES, _SWEEP = "eval.json", "confusion.png", "mistakes.png", "sweep.png"
_MOST_MISTAKES = 24


@dataclass(frozen=True)
class EvalOptions:
    data: str | None = None
    split: str | None = None
    distort: str | None = None
    distort_seed: int | None = None
    sweeps: bool = False
    device: str = "auto"


@dataclass
class Scoresheet:
    confusion: np.ndarray  # true class by predicted class
    digests: list[int] = field(default_factory=list)
    mistakes: list[Mistake] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())


def evaluate(
    run: Run,
    options: EvalOptions,
    output: Path | None = None,
    overwrite: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> dict[str, Any]:
    """Writes the pictures, and returns the figures."""
    inputs = paths_read([options.data or run.settings.get("data", {}).get("source", ".")])
    folder = OutputFolder(
        EVALUATION, output, overwrite, inputs, f"{output_stem(str(run.path))}-eval"
    )
    distortion, seed = _distortion(run, options)
    source, split = options.data, options.split
    trial = given_images(source, split, distortion) if source else own_images(run, split)
    model = load_model(run.path, options.device)
    sheet = _scored(model, trial, distortion, on_progress)
    figures = {
        "version": VERSION,
        "run": str(run.path),
        "data": trial.description,
        "output": str(folder.path),
    }
    record = figures | _figures(sheet, model.names) | {"trained_on": _trained_on(run, sheet)}
    with folder.writing() as aside:
        title = f"{run.path.name}: {sheet.accuracy:.2%}"
        write_pages(aside / _CONFUSION, [draw_confusion(sheet.confusion, model.names, title)])
        if sheet.mistakes:
            write_pages(aside / _MISTAKES, [draw_mistakes(sheet.mistakes)])
        if options.sweeps:
            accuracies = [_at_strength(model, trial, one, seed, on_progress) for one in STRENGTHS]
            points = zip(STRENGTHS, accuracies, strict=True)
            record["sweep"] = [{"strength": at, "accuracy": score} for at, score in points]
            write_pages(aside / _SWEEP, [draw_sweep(STRENGTHS, accuracies, run.path.name)])
        (aside / _RECORD).write_text(json.dumps(record))
    return record | {"output": str(folder.path)}


def _distortion(run: Run, options: EvalOptions) -> tuple[Distortion | None, int]:
    """The run's own goes with its own images."""
    own = stored_distortion(run.settings.get("distortion"))
    seed = (own.seed if own else 0) if options.distort_seed is None else options.distort_seed
    if options.distort or options.data or own is None:
        return parse_distortion(options.distort or "none", seed), seed
    return replace(own, seed=seed), seed


def _at_strength(
    model: Model, trial: Trial, strength: float, seed: int, on_progress: OnProgress
) -> float:
    progress = in_stage(on_progress, f"strength {strength}")
    return _scored(model, trial, Distortion(strength, seed=seed), progress).accuracy


def _scored(
    model: Model, trial: Trial, distortion: Distortion | None, on_progress: OnProgress
) -> Scoresheet:
    if not trial.numbers:
        raise InputError(f"{trial.description}: no images are left; give DATA to evaluate on")
    names = [trial.listed.labels[number] for number in trial.numbers]
    truths = class_numbers(names, model.names, trial.description)
    sheet = Scoresheet(np.zeros((len(model.names),) * 2, int))
    posed = Posed.drawn(trial.listed, trial.split, distortion)

    def read(number: int) -> list[tuple[int, Picture]]:
        return [(digest(own.pixels), shown) for own, shown in posed.pages(number)]

    for one in score_all(model, trial.numbers, read, on_progress):
        if isinstance(one, Failed):
            sheet.failures.append(one.reason)
            continue
        truth, said = truths[one.item], one.shares.argmax()
        sheet.confusion[truth, said] += 1
        sheet.digests.append(one.digest)
        if said != truth:
            name = Path(trial.listed.names[trial.numbers[one.item]]).name
            labels = model.names[truth], model.names[said]
            sheet.mistakes.append(Mistake(name, *labels, one.shares[said], one.pixels))
            sheet.mistakes.sort(key=lambda mistake: -mistake.score)
            del sheet.mistakes[_MOST_MISTAKES:]
    if not sheet.digests:
        raise PtlError(f"none of the images could be used; {sheet.failures[0]}")
    return sheet


def _figures(sheet: Scoresheet, classes: Sequence[str]) -> dict[str, Any]:
    """A class with no images has no accuracy, and no part in the balanced one."""
    counts, rights = sheet.confusion.sum(axis=1).tolist(), sheet.confusion.diagonal().tolist()
    per_class = {
        name: {"accuracy": right / count, "count": count}
        for name, right, count in zip(classes, rights, counts, strict=True)
        if count
    }
    return {
        "accuracy": sheet.accuracy,
        "balanced_accuracy": float(np.mean([one["accuracy"] for one in per_class.values()])),
        "count": sum(counts),
        "per_class": per_class,
        "classes": classes,
        "confusion": sheet.confusion.tolist(),
        "failures": sheet.failures,
    }


def _trained_on(run: Run, sheet: Scoresheet) -> int | None:
    """How many of the images the model learned from. Version 1 runs cannot tell."""
    learned = run.arrays(DATA).get("digests")
    return None if learned is None else int(np.isin(sheet.digests, learned).sum())
