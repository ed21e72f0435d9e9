"""`ptl adapt`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from ptl_cli.cli import model_flags as flags
from ptl_cli.cli.console import SOME_FAILED, report, working
from ptl_cli.cli.options import Device, Jobs, Json, Overwrite, Seed, angle, examples, given_angles
from ptl_cli.cli.train_flags import Group
from ptl_cli.progress import note_failures

EXAMPLES = examples(
    "ptl adapt model.onnx photos/ --normalise imagenet",
    "ptl adapt timm:resnet18 photos/ --weights mine.pt --pan -60:60 --fine-tune",
    "ptl adapt runs/mine photos/ --camera gate-camera/",
)


def adapt(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=f"{flags.KINDS}.")],
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA",
            help="Upright images: a folder, an .npz or a set's name. Labels are optional.",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The new run.  [default: runs/MODEL-adapted]"),
    ] = None,
    tilt: Annotated[str | None, angle("The range of tilts to undo.  [default: -50:50]")] = None,
    pan: Annotated[str | None, angle("The range of pans.  [default: -50:50]")] = None,
    roll: Annotated[str | None, angle("The range of rolls.  [default: -30:30]")] = None,
    fov: Annotated[str | None, angle("The camera's field of view, if it is known.")] = None,
    camera: Annotated[
        str | None,
        typer.Option(
            metavar="FOLDER",
            help="A few dozen pictures from one camera that is mounted askew. Undo only its pose.",
        ),
    ] = None,
    fine_tune: Annotated[
        bool,
        typer.Option(
            "--fine-tune", help="Also train the model, and compare that with augmentation alone."
        ),
    ] = False,
    epochs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="For --fine-tune.  [default: by the data]"),
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="How long the layer trains.  [default: a few minutes]"
        ),
    ] = None,
    fill: flags.FillOutside = None,
    labels: Annotated[
        bool, typer.Option(help="Take the folders in DATA for classes, and measure accuracy.")
    ] = True,
    group: Group = None,
    weights: flags.Weights = None,
    normalise: flags.Normalise = None,
    size: flags.Size = None,
    resize: flags.Resize = None,
    classes: flags.Classes = None,
    device: Device = "auto",
    seed: Seed = 0,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Put a layer that undoes camera angles in front of your model, and measure what it gains."""
    model_options = flags.model_options(locals())
    angles = given_angles(tilt=tilt, pan=pan, roll=roll, fov=fov)
    from ptl_cli.runs.folder import BEFORE_AFTER
    from ptl_cli.workflows.adapting.job import AdaptOptions, adapt_model

    options = AdaptOptions(
        data, angles, fill, camera, fine_tune, epochs, steps, labels, group, seed
    )
    with working() as on_progress:
        result = adapt_model(model, model_options, options, output, overwrite, on_progress)
    note_failures(result.failures)
    fields = {
        "run": result.run,
        "seconds": result.seconds,
        "rows": result.table.as_json(),
        "layer_helps": result.table.layer_helps,
        "verdict": " ".join(result.verdict),
        "failures": result.failures,
    }
    poses = "" if camera else f", at {flags.describe_angles(options.angles)}"
    lines = [
        f"On {result.measured_on}{poses}:",
        "",
        *result.table.as_lines(),
        "",
        *result.verdict,
        f"Saved {result.run} after {result.seconds:.0f} s. See {result.run / BEFORE_AFTER}",
        f"Write one ONNX file with: ptl export {shlex.quote(str(result.run))}",
    ]
    report(as_json, fields, lines)
    raise typer.Exit(SOME_FAILED if result.failures else 0)
