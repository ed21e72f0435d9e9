"""`ptl distort`"""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ptl_cli.cli.console import SOME_FAILED, report, working
from ptl_cli.cli.options import FillOrMode, Jobs, Json, Overwrite, Resume, Seed, examples
from ptl_cli.progress import note_failures

if TYPE_CHECKING:
    from ptl_cli.workflows.distort.job import Distorted
    from ptl_cli.workflows.distort.request import Request

EXAMPLES = examples(
    "ptl distort",
    "ptl distort page.png -o crooked.png --fill white",
    "ptl distort photos/ --strength 0.3 --copies 4",
    "ptl distort yolo-set/ --tilt 0:40 --pan -30:30 --preview",
    "ptl distort voc-set/ --split train --copies 2 --keep-originals",
    "ptl distort mnist --preset paper-mnist -o mnist-distorted.npz",
)


def _angle(meaning: str) -> Any:
    return typer.Option(metavar="DEGREES", help=meaning)


def _files(meaning: str) -> Any:
    return typer.Option(metavar="FOLDER|PATTERN", help=meaning)


def distort(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[IMAGE|FOLDER|DATA]",
            help="An image, a folder, an .npz, or digits (the default), mnist, fashion-mnist, "
            "usps, svhn, cifar10 or imagenette. "
            "Labels move with their images: YOLO, COCO, Pascal VOC, LabelMe and masks.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="An image, a folder or an .npz, like the source."),
    ] = None,
    strength: Annotated[
        float | None,
        typer.Option(help="How far each corner may move, as a share of the side.  [default: 0.2]"),
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="paper-mnist, paper-imagenette, projective-mnist or projective-mnist-8.",
        ),
    ] = None,
    tilt: Annotated[
        str | None, _angle("Or a camera: its tilt moves the top away. Like 30, or -20:20.")
    ] = None,
    pan: Annotated[str | None, _angle("Moves the right side away.")] = None,
    roll: Annotated[str | None, _angle("Turns the picture anticlockwise.")] = None,
    fov: Annotated[str | None, _angle("Its view along the longer side.  [default: 60]")] = None,
    matrix: Annotated[
        str | None,
        typer.Option(metavar="9 NUMBERS|FILE", help="Or this one, from input to output pixels."),
    ] = None,
    zoom: Annotated[
        str | None,
        typer.Option(metavar="FACTOR", help="Also zoom about the centre. Like 1.1, or 0.8:1.2."),
    ] = None,
    unwarped: Annotated[
        float | None, typer.Option(help="The share of images left as they are.  [default: 0]")
    ] = None,
    copies: Annotated[
        int | None,
        typer.Option(min=1, max=10_000, metavar="N", help="Copies of each image.  [default: 1]"),
    ] = None,
    split: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Distort only this split, and copy the others."),
    ] = None,
    keep_originals: Annotated[
        bool, typer.Option("--keep-originals", help="Also copy each image as it is.")
    ] = False,
    shared: Annotated[
        bool, typer.Option("--shared", help="One distortion for all images.")
    ] = False,
    keep_in_frame: Annotated[
        bool | None,
        typer.Option(
            help="Cut nothing off.  [default: only for a single image]", show_default=False
        ),
    ] = None,
    fill: FillOrMode = None,
    labels: Annotated[
        bool, typer.Option(help="Move the labels that are found, or take every image for a photo.")
    ] = True,
    masks: Annotated[list[str] | None, _files("These images are masks. Can be repeated.")] = None,
    photos: Annotated[list[str] | None, _files("These images are not masks.")] = None,
    ignore: Annotated[list[str] | None, _files("Leave these files out.")] = None,
    kpt_shape: Annotated[
        str | None,
        typer.Option(metavar="N,2|N,3", help="YOLO lines have keypoints, whatever data.yaml says."),
    ] = None,
    yolo_task: Annotated[
        str | None,
        typer.Option(metavar="obb|segment", help="YOLO lines are oriented boxes, or polygons."),
    ] = None,
    label_frame: Annotated[
        str | None,
        typer.Option(
            metavar="upright|stored", help="Labels were drawn after a photo's EXIF turn, or before."
        ),
    ] = None,
    mask_fill: Annotated[
        int, typer.Option(min=0, max=255, metavar="N", help="A mask's label outside the image.")
    ] = 0,
    min_visible: Annotated[
        float, typer.Option(metavar="SHARE", help="Drop an object with less left in the frame.")
    ] = 0.2,
    preview: Annotated[
        bool, typer.Option("--preview", help="Only draw a few results, with their labels.")
    ] = False,
    seed: Seed = 0,
    resume: Resume = False,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Warp images and their labels by homographies, and save the true matrices.

    After an interruption, the same command goes on where it stopped.
    """
    arguments: dict[str, Any] = locals() | {"source": "digits" if source is None else source}
    from ptl_cli.workflows.distort import job
    from ptl_cli.workflows.distort.request import Request

    request = Request(**{name: arguments[name] for name in Request.__annotations__})
    if preview:
        path, count = _preview(request)
        lines = [f"Drew {count} of the results in {path}; leave --preview out to make them all"]
        report(as_json, {"output": path, "count": count, "preview": path}, lines)
        return
    with working() as on_progress:
        result = job.distort(request, on_progress)
    fields, lines = _described(result)
    if source is None:
        picture, _ = _preview(replace(request, output=None), str(result.output.with_suffix(".png")))
        fields["preview"] = picture
        lines.append(f"Before and after: {picture}")
        lines.append(f"Train on them with: ptl train {shlex.quote(str(result.output))}")
    note_failures(list(result.failures.values()))
    report(as_json, fields, lines)
    raise typer.Exit(SOME_FAILED if result.failures else 0)


def _preview(request: "Request", default: str | None = None) -> tuple[Path, int]:
    from ptl_cli.workflows.distort.preview import preview

    with working():
        return preview(request, default)


def _described(result: "Distorted") -> tuple[dict[str, Any], list[str]]:
    from ptl_cli.results.records import matrix_fields

    fields: dict[str, Any] = {"output": result.output, "count": result.count}
    images = f"{result.count:,} distorted image{'s' * (result.count != 1)}"
    lines = [f"Wrote {images} to {result.output}"]
    if result.labels:
        fields["labels"] = result.labels
        lines += [f"Its labels: {path}" for path in result.labels]
    if result.matrices:
        fields |= matrix_fields(result.matrices)
        lines.append("Matrix, from input pixels to output pixels:")
        lines += ["".join(f"{entry:17.9g}" for entry in row) for row in result.matrices[0]]
    if result.dropped:
        fields["dropped"] = result.dropped
        lines.append(f"Labels dropped, with too little left in the frame: {result.dropped:,}")
    if result.failures:
        fields["failures"] = [
            {"file": file, "reason": why} for file, why in result.failures.items()
        ]
        lines.append(f"{len(result.failures):,} could not be used")
    return fields, lines
