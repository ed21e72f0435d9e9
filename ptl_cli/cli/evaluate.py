"""`ptl eval`"""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ptl_cli.cli.console import SOME_FAILED, note, report, working
from ptl_cli.cli.options import Device, Jobs, Json, Overwrite, examples
from ptl_cli.errors import InputError
from ptl_cli.progress import note_failures

_MOST_CLASSES_LISTED = 20
EXAMPLES = examples(
    "ptl eval",
    "ptl eval runs/photos-resnet18 new-photos/",
    "ptl eval runs/mnist-adaptive mnist --sweep strength",
)


def evaluate(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RUN] [DATA]",
            help="A run, by default the newest here; then data, by default what it held out.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A folder for the pictures.  [default: RUN-eval]"),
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
        Literal["strength"] | None, typer.Option(help="Also plot accuracy against distortion.")
    ] = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Score a run on labelled images, and draw its confusions and worst mistakes."""
    from ptl_cli.runs.folder import SETTINGS, newest_run, open_run
    from ptl_cli.workflows.inference.evaluate import EvalOptions, evaluate

    names = list(inputs or [])
    if len(names) > 2:
        raise InputError("give at most a RUN and one DATA")
    names_run = len(names) == 2 or (names and Path(names[0], SETTINGS).exists())
    run = open_run(Path(names.pop(0)) if names_run else newest_run())
    options = EvalOptions(
        names[0] if names else None, split, distort, distort_seed, bool(sweep), device
    )
    with working() as on_progress:
        record = evaluate(run, options, output, overwrite, on_progress)
    note_failures(record["failures"])
    if seen := record["trained_on"]:
        note(f"The model trained on {seen:,} of these {record['count']:,} images")
    report(as_json, record, _lines(record))
    raise typer.Exit(SOME_FAILED if record["failures"] else 0)


def _lines(record: dict[str, Any]) -> list[str]:
    worst = sorted(record["per_class"].items(), key=lambda item: item[1]["accuracy"])
    lines = [
        f"{record['run']} on {record['count']:,} images of {record['data']}",
        f"Accuracy: {record['accuracy']:.2%}; balanced: {record['balanced_accuracy']:.2%}",
    ]
    for name, own in worst[:_MOST_CLASSES_LISTED]:
        lines.append(f"{own['accuracy']:8.1%} of {own['count']:<6,} {name}")
    if len(worst) > _MOST_CLASSES_LISTED:
        lines.append(
            f"  ...and {len(worst) - _MOST_CLASSES_LISTED} better classes, which --json lists"
        )
    lines += [
        f"At strength {one['strength']:.2f}: {one['accuracy']:.2%}"
        for one in record.get("sweep", [])
    ]
    return [*lines, f"Pictures: {record['output']}"]
