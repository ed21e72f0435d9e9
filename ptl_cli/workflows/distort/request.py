"""From what a user types to a distortion."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ptl_cli.annotations.options import LabelOptions, parse_keypoint_shape
from ptl_cli.distortion.matrix_text import read_matrix
from ptl_cli.distortion.settings import Distortion, find_preset
from ptl_cli.errors import InputError
from ptl_cli.geometry.poses import parse_camera, parse_range, zoom_range
from ptl_cli.images.colours import parse_fill
from ptl_cli.inputs.names import kind_of

_ANGLES = ("tilt", "pan", "roll", "fov")


@dataclass(frozen=True)
class Request:
    """Where a value is None, the preset or the source decides."""

    source: str
    output: Path | None
    strength: float | None
    preset: str | None
    tilt: str | None
    pan: str | None
    roll: str | None
    fov: str | None
    matrix: str | None
    zoom: str | None
    unwarped: float | None
    copies: int | None
    shared: bool
    keep_in_frame: bool | None
    fill: str | None
    split: list[str] | None
    keep_originals: bool
    labels: bool
    masks: list[str] | None
    photos: list[str] | None
    ignore: list[str] | None
    kpt_shape: str | None
    yolo_task: str | None
    label_frame: str | None
    mask_fill: int
    min_visible: float
    seed: int
    overwrite: bool
    resume: bool

    def __post_init__(self) -> None:
        if not 0 <= self.min_visible <= 1:
            raise InputError(f"--min-visible must be from 0 to 1, got {self.min_visible}")
        if self.masks and not self.labels:
            raise InputError("give --masks or --no-labels, not both")

    @property
    def splits(self) -> list[str]:
        """The splits to distort, or none for all of the input."""
        return [name.strip() for given in self.split or () for name in given.split(",")]

    @cached_property
    def label_options(self) -> LabelOptions:
        return LabelOptions(
            masks=tuple(self.masks or ()),
            photos=tuple(self.photos or ()),
            ignore=tuple(self.ignore or ()),
            kpt_shape=parse_keypoint_shape(self.kpt_shape, "--kpt-shape")
            if self.kpt_shape
            else None,
            yolo_task=self.yolo_task,
            label_frame=self.label_frame,
            mask_fill=self.mask_fill,
            fill_mode=self.distortion.fill_mode,
        )

    @cached_property
    def distortion(self) -> Distortion:
        base = self._poses()
        if self.unwarped is not None:
            base = replace(base, unwarped_train=self.unwarped, unwarped_test=self.unwarped)
        is_single = kind_of(self.source) in ("file", "member")
        fill = None if self.fill is None else parse_fill(self.fill)
        zoom = None if self.zoom is None else zoom_range(parse_range(self.zoom, "zoom"))
        is_framed = self.matrix is not None or base.projective or zoom or fill == "crop"
        keeps = is_single and not is_framed
        return replace(
            base,
            copies=self.copies or base.copies,
            shared=self.shared,
            keep_in_frame=keeps if self.keep_in_frame is None else self.keep_in_frame,
            fill=fill,
            zoom=zoom,
            seed=self.seed,
        )

    def _poses(self) -> Distortion:
        angles = {name: text for name in _ANGLES if (text := getattr(self, name)) is not None}
        ways = [
            name for name in ("preset", "strength", "matrix") if getattr(self, name) is not None
        ]
        ways += list(angles)[:1]
        if len(ways) > 1:
            raise InputError(f"give --{ways[0]} or --{ways[1]}, not both")
        if self.preset is not None:
            return find_preset(self.preset)
        if self.matrix is not None:
            return Distortion(matrix=read_matrix(self.matrix))
        if angles:
            return Distortion(camera=parse_camera(**angles))
        return Distortion() if self.strength is None else Distortion(self.strength)
