"""What every kind of run records of its start and its end."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ptl_cli.inputs.collection import paths_read
from ptl_cli.inputs.names import output_stem
from ptl_cli.results.output_folder import RUN, OutputFolder
from ptl_cli.runs import folder
from ptl_cli.workflows.training.data import TrainingData
from ptl_cli.workflows.training.options import TrainOptions


@dataclass(frozen=True)
class Results:
    val_accuracy: float | None
    test_accuracy: float | None
    seconds: float
    images_per_second: float


@dataclass(frozen=True)
class TrainingOutcome:
    run: folder.Run | None  # for the leader of a team
    results: Results
    failures: list[str]  # files that were left out


@dataclass(frozen=True)
class Destination:
    output: Path | None
    overwrite: bool
    options: TrainOptions
    started: float  # by `time.perf_counter`

    def folder(self, kind: str = "run") -> OutputFolder:
        """Check the run's name. A default one ends in the `kind` of model."""
        names = [
            self.options.source,
            *([str(self.options.weights)] if self.options.weights else []),
        ]
        default = folder.HOME / f"{output_stem(self.options.source)}-{kind}"
        return OutputFolder(RUN, self.output, self.overwrite, paths_read(names), default)


def shared_settings(options: TrainOptions, data: TrainingData) -> dict[str, Any]:
    counts = {name: len(split) for name, split in data.splits.items()}
    return {
        "data": {
            "source": lasting_name(options.source),
            "counts": counts,
            "sha256": data.fingerprint,
        },
        "distortion": data.distortion and asdict(data.distortion),
        "seed": options.seed,
        "options": given_as_json(options),
        "results": None,
    }


def lasting_name(source: str) -> str:
    return str(Path(source).resolve()) if Path(source).exists() else source


def given_as_json(options: TrainOptions) -> dict[str, Any]:
    return json.loads(json.dumps(options.given, default=str))
