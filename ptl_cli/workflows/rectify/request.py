"""What a user asks of `ptl rectify`. Light enough for `--help` to import."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ptl_cli.rectification.options import (
    Clean,
    FitOptions,
    Paper,
    Rotation,
    Search,
    check_combination,
)

if TYPE_CHECKING:
    from ptl_cli.inputs.collection import Item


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
    # The rest are newer than some result folders, so `settings` leaves out those that are unset.
    rotate: Rotation | None = None
    clean: Clean | None = None
    paper: Paper | None = None
    dpi: int | None = None
    quality: int | None = None
    keep_metadata: bool = False
    only_page: int | None = None  # of the input, from 1
    border: float | None = None

    def __post_init__(self) -> None:
        given = [name for name, value in vars(self).items() if value not in (None, False)]
        check_combination([*given, *self.fit.given], self.method, prefix="--")

    @property
    def is_searching(self) -> bool:
        """Whether there is nothing to go by but the picture itself."""
        return self.reference is None and self.corners is None and self.using is None

    def settings(self) -> dict[str, Any]:
        """Return the recipe as JSON, which for the flags of 0.3.0 is just what that recorded."""
        settings = json.loads(json.dumps(asdict(self), default=str))
        names = list(settings)
        for name in names[names.index("rotate") :]:
            if settings[name] in (None, False, "none"):
                del settings[name]
        return dict(settings)


@dataclass(frozen=True)
class Request:
    inputs: tuple[str, ...]
    recipe: Recipe
    output: Path | None = None
    report: Path | None = None
    overwrite: bool = False
    resume: bool = False

    def paths_read(self, items: Sequence["Item"]) -> Iterator[str]:
        """Yield every file and folder that the job reads, none of which may be replaced."""
        from ptl_cli.inputs.collection import paths_read
        from ptl_cli.inputs.names import file_behind

        yield from map(file_behind, self.inputs)
        yield from (item.name for item in items if not item.member)
        recipe = self.recipe
        yield from paths_read([str(name) for name in (recipe.reference, recipe.mask) if name])
        yield from [str(recipe.using)] if recipe.using else []
