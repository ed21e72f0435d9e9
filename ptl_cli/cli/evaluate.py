"""`ptl eval`"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ptl_cli.cli import model_flags as flags
from ptl_cli.cli.console import SOME_FAILED, note, report, working
from ptl_cli.cli.options import (
    Device,
    Jobs,
    Json,
    Overwrite,
    angle,
    comma_separated,
    examples,
    given_angles,
)
from ptl_cli.errors import InputError
from ptl_cli.progress import note_failures
from ptl_cli.workflows.inference.classes import readable

_MOST_CLASSES_LISTED = 20
EXAMPLES = examples(
    "ptl eval",
    "ptl eval runs/photos-resnet18 new-photos/",
    "ptl eval model.onnx photos/ --normalise imagenet --sweep tilt,pan,roll",
    "ptl eval timm:resnet18 photos/ --weights mine.pt --tilt -40:40 --pan -40:40",
)


def evaluate(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[MODEL] [DATA]",
            help=f"{flags.KINDS}; by default the newest run here. "
            "Then labelled images; by default those that the run held out.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A folder for the pictures.  [default: MODEL-eval]"),
    ] = None,
    split: Annotated[
        Literal["train", "val", "test"] | None,
        typer.Option(help="[default: test, or else val, or else all there is]"),
    ] = None,
    distort: Annotated[
        str | None,
        typer.Option(
            metavar="none|STRENGTH|PRESET", help="[default: the run's without DATA, else none]"
        ),
    ] = None,
    distort_seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="[default: the run's]")
    ] = None,
    sweep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="tilt,pan,roll,strength",
            help="Also plot accuracy against any of these, and say where the model breaks.",
        ),
    ] = None,
    tilt: Annotated[
        str | None,
        angle("Score at this tilt, like 30 or -50:50; or the span of its sweep.  [sweep: 0:60]"),
    ] = None,
    pan: Annotated[str | None, angle("The same for pan.")] = None,
    roll: Annotated[str | None, angle("The same for roll.")] = None,
    fov: Annotated[str | None, angle("The camera's field of view.  [default: 60]")] = None,
    fill: flags.FillOutside = None,
    weights: flags.Weights = None,
    normalise: flags.Normalise = None,
    size: flags.Size = None,
    resize: flags.Resize = None,
    classes: flags.Classes = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Score a classifier on labelled images, upright or from an angle, and draw its mistakes."""
    model_options = flags.model_options(locals())
    from ptl_cli.runs.folder import newest_run
    from ptl_cli.workflows.inference.evaluate import EvalOptions, evaluate
    from ptl_cli.workflows.inference.loading import names_a_model

    names = list(inputs or [])
    if len(names) > 2:
        raise InputError("give at most a MODEL and one DATA")
    has_model = len(names) == 2 or (names and names_a_model(names[0]))
    model = names.pop(0) if has_model else str(newest_run())
    angles = given_angles(tilt=tilt, pan=pan, roll=roll, fov=fov)
    options = EvalOptions(
        names[0] if names else None,
        split,
        distort,
        distort_seed,
        comma_separated(sweep),
        angles,
        fill,
    )
    with working() as on_progress:
        record = evaluate(model, model_options, options, output, overwrite, on_progress)
    note_failures(record["failures"])
    if seen := record["trained_on"]:
        note(f"The model trained on {seen:,} of these {record['count']:,} images")
    report(as_json, record, _lines(record, options.held_angles))
    raise typer.Exit(SOME_FAILED if record["failures"] else 0)


def _lines(record: dict[str, Any], angles: Mapping[str, Sequence[float]]) -> list[str]:
    worst = sorted(record["per_class"].items(), key=lambda item: item[1]["accuracy"])
    lines = [
        f"{record['run']} on {record['count']:,} images of {record['data']}"
        + f", fitted to {record['preparation']}"
        + (f", at {flags.describe_angles(angles)}" if angles.keys() - {"fov"} else ""),
        f"Accuracy: {record['accuracy']:.2%} ± {record['standard_error']:.2%}; "
        f"balanced: {record['balanced_accuracy']:.2%}",
    ]
    for name, own in worst[:_MOST_CLASSES_LISTED]:
        lines.append(f"{own['accuracy']:8.1%} of {own['count']:<6,} {readable(name)}")
    if len(worst) > _MOST_CLASSES_LISTED:
        lines.append(
            f"  ...and {len(worst) - _MOST_CLASSES_LISTED} better classes, which --json lists"
        )
    return [*lines, *_sweep_lines(record), f"Pictures: {record['output']}"]


def _sweep_lines(record: dict[str, Any]) -> list[str]:
    from ptl_cli.workflows.inference.sweeps import describe_breaks

    lines, breaks = [], record.get("breaks", {})
    for name in breaks:
        style = ".2f" if name == "strength" else "3g"
        lines.append("")
        lines += [
            f"At {name} {one[name]:{style}}: {one['accuracy']:7.2%} ± {one['standard_error']:.2%}"
            for one in record["sweep"]
            if name in one
        ]
    verdicts = [describe_breaks(record["sweep"], name, found) for name, found in breaks.items()]
    return [*lines, "", *verdicts] if breaks else []
