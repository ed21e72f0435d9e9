"""What training any kind of model takes to the run folder."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ptl_cli.runs.folder import Run


@dataclass(frozen=True)
class Trained:
    settings: dict[str, Any]  # all that rebuilds the model
    val_accuracy: float | None
    test_accuracy: float | None
    images_per_second: float
    write: Callable[[Run, str], None]  # its files, given the run and the name that it will have
