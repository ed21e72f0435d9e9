"""`ptl distort`"""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ptl_cli.cli.console import SOME_FAILED, note, report, working
from ptl_cli.cli.options import Fill, Json, Overwrite, Seed, examples
from ptl_cli.errors import InputError

EXAMPLES = examples(
    "ptl distort",
    "ptl distort page.png -o crooked.png --fill white",
    "ptl distort photos/ --strength 0.3 --copies 4",
    "ptl distort mnist --preset paper-mnist -o mnist-distorted.npz",
)


def distort(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[IMAGE|FOLDER|DATA]",
            help="An image, a folder, an .npz, or digits (the default), mnist, fashion-mnist, "
            "usps, svhn, cifar10 or imagenette.",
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
        str | None, typer.Option(metavar="NAME", help="paper-mnist or paper-imagenette.")
    ] = None,
    unwarped: Annotated[
        float | None, typer.Option(help="The share of images left as they are.  [default: 0]")
    ] = None,
    copies: Annotated[
        int, typer.Option(min=1, max=10_000, metavar="N", help="Copies of each image.")
    ] = 1,
    shared: Annotated[
        bool, typer.Option("--shared", help="One distortion for all images.")
    ] = False,
    keep_in_frame: Annotated[
        bool | None,
        typer.Option(
            help="Cut nothing off.  [default: only for a single image]", show_default=False
        ),
    ] = None,
    fill: Fill = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Warp images by random homographies, and save the true matrices."""
    from ptl_cli.datasets.distortion import Distortion, find_preset
    from ptl_cli.datasets.folders import matrix_fields
    from ptl_cli.datasets.sources import is_array_set, is_folder
    from ptl_cli.images.colours import parse_colour
    from ptl_cli.workflows.distort import distort

    if preset is not None and strength is not None:
        raise InputError("--preset sets the strength; give it or --strength, not both")
    bare, source = source is None, "digits" if source is None else source
    distortion = Distortion() if preset is None else find_preset(preset)
    if strength is not None:
        distortion = replace(distortion, strength=strength)
    if unwarped is not None:
        distortion = replace(distortion, unwarped_train=unwarped, unwarped_test=unwarped)
    if keep_in_frame is None:
        keep_in_frame = not (is_array_set(source) or is_folder(source))
    colour = None if fill is None else parse_colour(fill)
    distortion = replace(
        distortion,
        copies=copies,
        shared=shared,
        keep_in_frame=keep_in_frame,
        fill=colour,
        seed=seed,
    )

    with working() as on_progress:
        result = distort(
            source, output, distortion, overwrite, previews=bare, on_progress=on_progress
        )

    fields: dict[str, Any] = {"output": result.output, "count": result.count}
    lines = [
        f"Wrote {result.count:,} distorted image{'s' * (result.count != 1)} to {result.output}"
    ]
    if result.matrices:
        fields |= matrix_fields(result.matrices)
        lines.append("Matrix, from input pixels to output pixels:")
        lines += ["".join(f"{entry:17.9g}" for entry in row) for row in result.matrices[0]]
    if result.preview:
        fields["preview"] = result.preview
        lines.append(f"Before and after: {result.preview}")
        lines.append(f"Train on them with: ptl train {shlex.quote(str(result.output))}")
    if result.failures:
        fields["failures"] = [
            {"file": file, "reason": reason} for file, reason in result.failures.items()
        ]
        lines.append(f"{len(result.failures):,} could not be used")
    for reason in result.failures.values():
        note(f"Failed: {reason}")
    report(as_json, fields, lines)
    raise typer.Exit(SOME_FAILED if result.failures else 0)
