"""`ptl train`: from a data set to a run folder."""

import logging
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from ptl_cli.batch import OnProgress, ignore_progress
from ptl_cli.datasets.distortion import parse_distortion
from ptl_cli.datasets.sources import stem_of
from ptl_cli.errors import InputError
from ptl_cli.geometry.poses import check_strength
from ptl_cli.images.write import write_pages
from ptl_cli.networks.recipes import Recipe, make_recipe
from ptl_cli.networks.specs import LayerSpec
from ptl_cli.outputs import free_name
from ptl_cli.runs import folder
from ptl_cli.workflows.train_options import TrainOptions
from ptl_cli.workflows.training_data import TrainingData, load_training_data

if TYPE_CHECKING:
    from ptl_cli.networks.network import Network
    from ptl_cli.networks.training import Epoch

_EXAMPLES = 6  # images that a run keeps, to draw its views on
_MOST_BATCH_PIXELS = 2**24  # about 16 GB of feature maps and their gradients
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Results:
    val_accuracy: float | None
    test_accuracy: float | None
    seconds: float
    images_per_second: float


def train(
    options: TrainOptions,
    output: Path | None = None,
    overwrite: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> tuple[Path, Results]:
    started = time.perf_counter()
    folder.check_destination(output or _free_run(options), overwrite)
    check_strength(options.augment or 0)
    distortion = parse_distortion(options.distort, options.distort_seed)
    data = load_training_data(options.data, distortion, options.size, options.seed)
    recipe = _recipe(options, data)

    # Only now, so that a mistake in the command is reported without waiting for torch.
    from ptl_cli.networks.hardware import fastest_dtype
    from ptl_cli.networks.network import Network
    from ptl_cli.networks.training import evaluate, fit, seeded

    _log.info(_plan(options, data))
    layers = tuple(
        LayerSpec(
            options.layer,
            place,
            options.views,
            options.per_channel,
            options.interpolation,
            recipe.offset_scale,
        )
        for place in options.places
    )
    with seeded(options.seed):
        network = Network(data.classes, data.preprocessing, recipe.model, layers)
        history = fit(
            network,
            data.splits["train"],
            data.splits.get("val"),
            recipe.training,
            options.seed,
            on_progress,
        )
    test = data.splits.get("test")
    results = Results(
        val_accuracy=history[-1].val_accuracy,
        test_accuracy=evaluate(network, test).accuracy if test else None,
        seconds=time.perf_counter() - started,
        images_per_second=len(data.splits["train"].labels)
        / fmean(epoch.seconds for epoch in history),
    )

    source = str(Path(options.data).resolve()) if Path(options.data).exists() else options.data
    settings = {
        **network.settings(),
        "training": {
            **asdict(recipe.training),
            "precision": str(fastest_dtype()).removeprefix("torch."),
        },
        "data": {
            "source": source,
            "counts": {name: len(split.labels) for name, split in data.splits.items()},
        },
        "distortion": distortion and asdict(distortion),
        "seed": options.seed,
        "results": asdict(results),
    }
    path = _still_free(output, overwrite) if output else _free_run(options)
    _save(path, settings, network, data, history)
    return path, results


def _recipe(options: TrainOptions, data: TrainingData) -> Recipe:
    count = len(data.splits["train"].labels)
    recipe = make_recipe(options.recipe, count)
    chosen: dict[str, Any] = {
        name: getattr(options, name) for name in ("augment", "epochs", "batch_size", "lr")
    }
    training = replace(
        recipe.training, **{name: value for name, value in chosen.items() if value is not None}
    )
    if (
        min(training.batch_size, count) * data.preprocessing.width * data.preprocessing.height
        > _MOST_BATCH_PIXELS
    ):
        raise InputError(
            f"a batch is over the limit of {_MOST_BATCH_PIXELS:,} pixels; "
            "use a smaller --batch-size or --size"
        )
    return replace(recipe, training=training)


def _plan(options: TrainOptions, data: TrainingData) -> str:
    places = ", ".join(options.places)
    layers = f"a {options.views}-view PT layer at {places}" if places else "no PT layer"
    images = f"{len(data.splits['train'].labels):,} images of {options.data}"
    size = f"{data.preprocessing.width} x {data.preprocessing.height} px"
    distorted = "" if options.distort == "none" else f", distorted by {options.distort}"
    details = f"{size}, {len(data.classes)} classes{distorted}"
    return f"Training the cnn with {layers} on {images} ({details})"


def _free_run(options: TrainOptions) -> Path:
    return free_name(folder.HOME / f"{stem_of(options.data)}-{options.layer}")


def _still_free(output: Path, overwrite: bool) -> Path:
    """Another process may have taken the name during training, and neither run should be lost."""
    try:
        folder.check_destination(output, overwrite)
    except InputError:
        return free_name(output)
    return output


def _save(
    path: Path,
    settings: dict[str, Any],
    network: "Network",
    data: TrainingData,
    history: list["Epoch"],
) -> None:
    from ptl_cli.reports.curves import draw_curves
    from ptl_cli.workflows.views import draw_stored_examples

    shown = data.splits.get("val", data.splits["train"])
    chosen = np.unique(shown.labels, return_index=True)[1][:_EXAMPLES]
    examples = np.divide(shown.images[chosen], data.preprocessing.white, dtype=np.float32)
    with folder.writing_run(path, settings) as run:
        run.write_arrays(folder.MODEL, network.weights())
        arrays = {
            "examples": examples,
            "example_labels": shown.labels[chosen],
            "val_indices": data.val_indices,
        }
        run.write_arrays(folder.DATA, arrays)
        run.write_metrics([asdict(epoch) for epoch in history])
        write_pages(run.path / folder.CURVES, [draw_curves(history, path.name)])
        if network.layers:
            write_pages(run.path / folder.VIEWS, [draw_stored_examples(run, network)])
