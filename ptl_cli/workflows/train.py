"""`ptl train`: from a data set to a run folder, for any kind of model."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path

from ptl_cli.batch import OnProgress, ignore_progress
from ptl_cli.datasets.distortion import parse_distortion
from ptl_cli.datasets.sources import stem_of
from ptl_cli.errors import InputError
from ptl_cli.geometry.poses import check_strength
from ptl_cli.outputs import free_name
from ptl_cli.runs import folder
from ptl_cli.workflows.train_network import train_network
from ptl_cli.workflows.train_options import TrainOptions
from ptl_cli.workflows.train_tangent import train_tangent
from ptl_cli.workflows.training_data import load_training_data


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
    data = load_training_data(options.data, distortion, options.size, options.seed, options.sides)
    trained = (train_network if options.is_network else train_tangent)(options, data, on_progress)
    seconds = time.perf_counter() - started
    results = Results(
        trained.val_accuracy, trained.test_accuracy, seconds, trained.images_per_second
    )

    source = str(Path(options.data).resolve()) if Path(options.data).exists() else options.data
    settings = {
        **trained.settings,
        "data": {
            "source": source,
            "counts": {name: len(split.labels) for name, split in data.splits.items()},
        },
        "distortion": distortion and asdict(distortion),
        "seed": options.seed,
        "results": asdict(results),
    }
    path = _still_free(output, overwrite) if output else _free_run(options)
    with folder.writing_run(path, settings) as run:
        trained.write(run, path.name)
    return path, results


def _free_run(options: TrainOptions) -> Path:
    kind = options.layer if options.is_network else options.model
    return free_name(folder.HOME / f"{stem_of(options.data)}-{kind}")


def _still_free(output: Path, overwrite: bool) -> Path:
    """Another process may have taken the name during training, and neither run should be lost."""
    try:
        folder.check_destination(output, overwrite)
    except InputError:
        return free_name(output)
    return output
