"""The run folder: a trained model with all that is needed to rebuild it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from ptl_cli import __version__
from ptl_cli.errors import InputError, check_version
from ptl_cli.results.files import csv_writer, write_file, writing_file
from ptl_cli.results.output_folder import RUN, OutputFolder

VERSION = 5
HOME = Path("runs")  # where runs go unless they are named

SETTINGS, MODEL, DATA = "run.json", "model.safetensors", "data.safetensors"
METRICS, CURVES, VIEWS = "metrics.csv", "curves.png", "views.png"
CHECKPOINT, HELD_OUT = "latest.pt", "held-out.json"
LAYER, ONNX_MODEL, BEFORE_AFTER = "layer.safetensors", "inner-model.onnx", "before-after.png"


@dataclass(frozen=True)
class Run:
    path: Path
    settings: dict[str, Any]

    @property
    def is_finished(self) -> bool:
        return self.settings.get("results") is not None

    def weights(self) -> dict[str, np.ndarray]:
        if not self.is_finished and not (self.path / MODEL).exists():
            raise InputError(f"{self.path} has not trained an epoch; use ptl train --resume")
        return self.arrays(MODEL)

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        try:
            return safetensors.load((self.path / name).read_bytes())
        except (OSError, SafetensorError):
            raise InputError(f"{self.path / name} is missing or damaged") from None

    @contextmanager
    def rebuilding(self) -> Iterator[None]:
        """Around making a model from the settings, which may have been edited or damaged."""
        try:
            yield
        except (KeyError, TypeError, RuntimeError):
            raise InputError(
                f"{self.path}: its settings are incomplete, or do not match its model"
            ) from None

    def write(self, name: str, data: bytes) -> None:
        write_file(self.path / name, data)

    def update(self, **settings: Any) -> None:
        self.settings.update(settings)
        self.write(SETTINGS, json.dumps(self.settings, indent=2).encode() + b"\n")

    def write_arrays(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        contiguous = {key: np.asarray(array, order="C") for key, array in arrays.items()}
        self.write(name, safetensors.save(contiguous))

    def write_metrics(self, rows: Sequence[Mapping[str, Any]]) -> None:
        with writing_file(self.path / METRICS) as aside, csv_writer(aside) as table:
            table.writerow(rows[0])
            table.writerows([row[key] for key in rows[0]] for row in rows)


def open_run(path: Path) -> Run:
    if not (path / SETTINGS).is_file():
        cause = f"not a run: it has no {SETTINGS}" if path.exists() else "no such run"
        raise InputError(f"{path}: {cause}")
    try:
        settings = json.loads((path / SETTINGS).read_bytes())
        version = int(settings["version"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path / SETTINGS} is damaged, or is not ptl's") from None
    check_version(path, version, VERSION)
    return Run(path, settings)


def newest_run() -> Path:
    """In this folder, or in its `runs`."""
    found = [*Path().glob(SETTINGS), *Path().glob(f"*/{SETTINGS}"), *HOME.glob(f"*/{SETTINGS}")]
    runs = [
        file
        for file in found
        if not file.parent.name.startswith(".") and RUN.describes(file.parent)
    ]
    if not runs:
        raise InputError("no run here; make one with `ptl train`, or name one")
    return max(runs, key=lambda file: file.stat().st_mtime_ns).parent


@contextmanager
def writing_run(output: OutputFolder, settings: Mapping[str, Any]) -> Iterator[Run]:
    """Give a run to fill, which replaces any earlier one only once it is filled."""
    with output.writing() as aside:
        run = Run(aside, {"version": VERSION, "ptl": __version__, **settings})
        yield run
        run.update()
