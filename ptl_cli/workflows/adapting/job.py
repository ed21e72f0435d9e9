"""Learn the layer, perhaps fine-tune the model, measure both, and write the run."""

import json
import logging
import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ptl_cli.adaptation.api import DEFAULT_STEPS, adapt
from ptl_cli.adaptation.fine_tuning import Lessons, default_epochs, fine_tune
from ptl_cli.distortion.settings import Distortion
from ptl_cli.errors import InputError
from ptl_cli.geometry.poses import camera_ranges
from ptl_cli.images.colours import parse_fill
from ptl_cli.images.picture import Picture
from ptl_cli.images.write import write_pages
from ptl_cli.inputs.collection import paths_read
from ptl_cli.layers.locator import LocatorSpec
from ptl_cli.layers.perspective import PerspectiveLayer
from ptl_cli.networks.hardware import choose_device
from ptl_cli.parallel import spread
from ptl_cli.progress import OnProgress, ignore_progress, in_stage
from ptl_cli.reports.adaptation import draw_corrections
from ptl_cli.results.output_folder import RUN, OutputFolder
from ptl_cli.runs import folder
from ptl_cli.workflows.adapting import table as rows
from ptl_cli.workflows.adapting.data import NO_LABEL, Decoded, Division, decode, divide, list_images
from ptl_cli.workflows.adapting.examination import Examination, camera_pose
from ptl_cli.workflows.adapting.table import Table
from ptl_cli.workflows.inference.held_out import Trial, match_labels
from ptl_cli.workflows.inference.loading import ModelOptions, model_stem
from ptl_cli.workflows.inference.models import AdaptedModel, Model, NetworkModel, OnnxModel
from ptl_cli.workflows.inference.sweeps import DEFAULT_FILL
from ptl_cli.workflows.training.record import lasting_name

DEFAULT_ANGLES = {"tilt": [-50.0, 50.0], "pan": [-50.0, 50.0], "roll": [-30.0, 30.0]}
_MOST_CAMERA_PICTURES = 256  # to which a fixed camera's matrix is fitted
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AdaptOptions:
    data: str
    given_angles: Mapping[str, Sequence[float]] = field(default_factory=dict)
    fill: str | None = None  # of the held-out images
    camera: str | None = None
    fine_tunes: bool = False
    epochs: int | None = None  # of the fine-tuning
    steps: int | None = None  # of the layer's training
    use_labels: bool = True
    group: str | None = None
    seed: int = 0

    @property
    def angles(self) -> dict[str, Any]:
        return {**DEFAULT_ANGLES, **self.given_angles}

    @property
    def distortion(self) -> Distortion:
        """The poses of the held-out images, which `ptl eval` also draws for the same angles."""
        fill = parse_fill(self.fill) if self.fill else DEFAULT_FILL
        return Distortion(camera=camera_ranges(**self.angles), fill=fill)


@dataclass(frozen=True)
class Adapted:
    run: Path
    seconds: float
    table: Table
    measured_on: str
    verdict: list[str]
    failures: list[str]


def adapt_model(
    name: str,
    model_options: ModelOptions,
    options: AdaptOptions,
    output: Path | None = None,
    overwrite: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> Adapted:
    """Put a new layer in front of the model `name`. All input is checked before any training."""
    started, distortion = time.perf_counter(), options.distortion
    if options.epochs and not options.fine_tunes:
        raise InputError("--epochs is for --fine-tune; the layer's own training takes --steps")
    inputs = chain[str | Path](
        model_options.files(name),
        paths_read([one for one in (options.data, options.camera) if one]),
    )
    default = folder.HOME / f"{model_stem(name)}-adapted"
    destination = OutputFolder(RUN, output, overwrite, inputs, default)
    splits = list_images(options.data, options.use_labels)
    camera = _camera_trial(options.camera) if options.camera else None
    model = _without_earlier_layer(model_options.load(name))
    truths = _truths(model, options, {one: Trial.of(options.data, splits, one) for one in splits})
    _check_model(model, options, has_labels=bool(truths))

    reading = in_stage(on_progress, "reading")
    division = divide(options.data, splits, model, options.group, reading)
    askew = decode(camera, model.preprocessing, reading) if camera else None
    learning = time.perf_counter()
    layer = _learn_layer(model, division.learned, askew, options, model_options.device, on_progress)
    adapted, others = AdaptedModel(layer, model), {}
    if options.fine_tunes:
        assert isinstance(model, NetworkModel)
        labels = truths[next(iter(splits))][division.learned.numbers]
        lessons = Lessons(division.learned.pictures, labels, distortion, options.seed)
        others = _fine_tuned(model, layer, lessons, options, learning, on_progress)

    examination = Examination.plan(adapted, division.held_out, truths, distortion, camera)
    table = examination.table({rows.BEHIND_LAYER: adapted, **others}, askew, on_progress)
    verdict = [*table.verdict(), *examination.caveats(division)]
    seconds = time.perf_counter() - started
    results = {"rows": table.as_json(), "layer_helps": table.layer_helps, "seconds": seconds}
    kept = others.get(rows.FINE_TUNED, adapted)
    with folder.writing_run(destination, _settings(name, options, division, results)) as run:
        kept.save(run)
        examples = examination.examples(askew)
        _write_data(run, model, division, examples.images["angled"], options.fine_tunes)
        write_pages(run.path / folder.BEFORE_AFTER, [draw_corrections(examples)])
    failures = [
        *division.learned.failures,
        *examination.answers.failures,
        *(askew.failures if askew else []),
    ]
    return Adapted(
        destination.path,
        seconds,
        table,
        examination.description,
        verdict,
        list(dict.fromkeys(failures)),
    )


def _camera_trial(source: str) -> Trial:
    splits = list_images(source)
    return Trial.of(source, splits, list(splits)[-1])


def _without_earlier_layer(model: Model) -> Model:
    if not isinstance(model, AdaptedModel):
        return model
    _log.info("%s has a layer already; the new run will have the new one instead", model.title)
    inner = model.inner
    inner.run, inner.title, inner.outputs = model.run, model.title, model.outputs
    return inner


def _truths(
    model: Model, options: AdaptOptions, trials: Mapping[str, Trial]
) -> dict[str, np.ndarray]:
    """Return the right output for each image of each split; nothing, if there are no labels."""
    if any(NO_LABEL in trial.all_labels for trial in trials.values()):
        return {}
    try:
        return {split: match_labels(model, trial) for split, trial in trials.items()}
    except InputError as error:
        raise InputError(
            f"{error}; or, if those are not the model's classes, --no-labels"
        ) from None


def _check_model(model: Model, options: AdaptOptions, has_labels: bool) -> None:
    if options.fine_tunes and not isinstance(model, NetworkModel):
        raise InputError(
            f"{model.title} cannot be trained, so leave --fine-tune out; "
            "it needs a network's run, or timm:NAME"
        )
    if options.fine_tunes and not has_labels:
        raise InputError(f"--fine-tune needs labels; put {options.data} into class folders")
    if isinstance(model, OnnxModel):
        model.whole_graph()  # which refuses a model that the run could not hold


def _learn_layer(
    model: Model,
    upright: Decoded,
    askew: Decoded | None,
    options: AdaptOptions,
    device: str,
    on_progress: OnProgress,
) -> PerspectiveLayer:
    camera = None
    if askew:  # its one matrix is for the frame that the model sees
        chosen = spread(len(askew.pictures), _MOST_CAMERA_PICTURES)
        camera = [model.preprocessing.fitted(askew.pictures[one]) for one in chosen]
    usual_side = int(np.median([max(one.pixels.shape[:2]) for one in upright.pictures]))
    images = f"{len(upright.pictures):,} images of {options.data}"
    _log.info("Learning the layer from %s; the model takes %s", images, model.preparation)
    return adapt(
        [picture.pixels for picture in upright.pictures],
        camera=camera,
        locator=LocatorSpec.for_images(min(max(model.preprocessing.size), usual_side)),
        steps=options.steps or DEFAULT_STEPS,
        seed=options.seed,
        device=choose_device(device),
        on_progress=in_stage(on_progress, "layer"),
        **options.angles,
    )


def _fine_tuned(
    model: NetworkModel,
    layer: PerspectiveLayer,
    lessons: Lessons,
    options: AdaptOptions,
    started: float,
    on_progress: OnProgress,
) -> dict[str, Model]:
    """Train one copy behind the layer, and a control without it for as long as both have taken."""
    tuned, control = deepcopy(model.network), deepcopy(model.network)
    own = lessons
    if options.camera:
        fitted = [Picture(model.preprocessing.fitted(one)) for one in lessons.pictures]
        pose = camera_pose(layer, model.preprocessing.size, lessons.distortion.fill)
        own = Lessons(fitted, lessons.labels, pose, lessons.seed, upright_share=0)
    epochs = options.epochs or default_epochs(len(lessons.labels), model.preprocessing.size)
    fine_tune(tuned, own, in_stage(on_progress, "fine-tuning"), layer, epochs=epochs)
    seconds = time.perf_counter() - started
    fine_tune(control, lessons, in_stage(on_progress, "control"), seconds=seconds)
    return {
        rows.FINE_TUNED: AdaptedModel(layer, NetworkModel(model.title, model.outputs, tuned)),
        rows.CONTROL: NetworkModel(model.title, model.outputs, control),
    }


def _settings(
    name: str, options: AdaptOptions, division: Division, results: Mapping[str, Any]
) -> dict[str, Any]:
    held = division.held_out
    counts = {"train": len(division.learned.pictures)}
    if NO_LABEL not in held.all_labels:  # otherwise `ptl eval` has no use for them
        counts["test" if division.shares_a_split else held.split] = len(held.numbers)
    if division.shares_a_split:
        counts["train"] = len(held.listed) - len(held.numbers)
    adaptation = {
        "model": lasting_name(name),
        "angles": options.angles,
        "fill": options.distortion.fill,
        "camera": options.camera and lasting_name(options.camera),
        "steps": options.steps or DEFAULT_STEPS,
        "fine_tuned": options.fine_tunes,
    }
    return {
        "adaptation": adaptation,
        "data": {"source": lasting_name(options.data), "counts": counts},
        "seed": options.seed,
        "results": results,
    }


def _write_data(
    run: folder.Run, model: Model, division: Division, examples: np.ndarray, is_fine_tuned: bool
) -> None:
    """Record what was learned from and what was held out, as the runs of `ptl train` do."""
    arrays, held = {"examples": examples}, division.held_out
    # These are the model's training images. The layer's own cannot flatter it, as it saw no label.
    digests = [model.training_digests(), division.learned.digests if is_fine_tuned else None]
    if known := [one for one in digests if one is not None]:
        arrays["digests"] = np.unique(np.concatenate(known))
    if division.shares_a_split:
        arrays["test_indices"] = np.array(held.numbers)
        names = {"test": [held.listed.names[number] for number in held.numbers]}
        if held.listed.pixels is None:
            run.write(folder.HELD_OUT, json.dumps(names, indent=0).encode())
    run.write_arrays(folder.DATA, arrays)
