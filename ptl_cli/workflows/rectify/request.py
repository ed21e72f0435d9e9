"""What a user asks of `ptl rectify`. Light enough for `--help` to import."""

from dataclasses import dataclass, field
from pathlib import Path

from ptl_cli.errors import InputError
from ptl_cli.rectification.options import FitOptions, Search


@dataclass(frozen=True)
class Recipe:
    """All that decides the results, and so must be the same for a job to resume."""

    reference: str | None = None
    page: int | None = None  # of the reference, from 1; by default, whichever fits
    mask: Path | None = None
    fit: FitOptions = field(default_factory=FitOptions)
    shared: bool = False
    corners: str | None = None
    aspect: str | None = None
    using: Path | None = None
    scale: str | None = None
    fill: str | None = None
    format: str | None = None
    method: Search | None = None  # the same as "auto", where there is nothing else to go by

    def __post_init__(self) -> None:
        if [self.reference, self.corners, self.using, self.method].count(None) < 3:
            raise InputError("give only one of --reference, --corners, --using and --method")
        if self.aspect is not None and (self.reference or self.using or self.method == "lines"):
            raise InputError("--aspect goes with --corners, or with a page that is found")
        fits = self.page or self.mask or self.shared or self.fit != FitOptions()
        if fits and self.reference is None:
            raise InputError("--page, --mask, --motion, --solver and --shared go with --reference")


@dataclass(frozen=True)
class Request:
    inputs: tuple[str, ...]
    recipe: Recipe
    output: Path | None = None
    report: Path | None = None
    overwrite: bool = False
    resume: bool = False
