"""`ptl predict`"""

import csv
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ptl_cli.cli import model_flags as flags
from ptl_cli.cli.console import exit_status, report, working
from ptl_cli.cli.options import Device, Jobs, Json, Overwrite, examples
from ptl_cli.errors import InputError
from ptl_cli.progress import note_failures
from ptl_cli.text import page_name
from ptl_cli.workflows.inference.classes import readable

EXAMPLES = examples(
    "ptl predict runs/photos-resnet18 new.jpg --top 3",
    "ptl predict runs/photos-resnet18 inbox/ --min-score 0.6 -o labels.csv",
)


def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=f"{flags.KINDS}.")],
    inputs: Annotated[list[str], typer.Argument(metavar="IMAGE|FOLDER...", help="What to label.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .csv or .json file for the results.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, metavar="K", help="How many classes to give.")] = 1,
    min_score: Annotated[
        float, typer.Option(min=0, max=1, metavar="SCORE", help="Give no label that scores less.")
    ] = 0.0,
    weights: flags.Weights = None,
    normalise: flags.Normalise = None,
    size: flags.Size = None,
    resize: flags.Resize = None,
    classes: flags.Classes = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the results as CSV.")] = False,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Label images with a trained model."""
    model_options = flags.model_options(locals())
    from ptl_cli.workflows.inference import predict as workflow

    if as_csv and as_json:
        raise InputError("give only one of --csv and --json")
    table = output and workflow.check_output(output, overwrite, model_options.files(model), inputs)
    with working() as on_progress:
        entries = workflow.predict(model, model_options, inputs, top, min_score, on_progress)
    if table:
        workflow.write_predictions(table, entries)
    failures = [entry["reason"] for entry in entries if entry["status"] == "failed"]
    note_failures(failures)
    if as_csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows(workflow.as_rows(entries))
    else:
        lines = [f"Wrote {len(entries):,} results to {output}"] if output else _table(entries)
        report(as_json, {"version": workflow.VERSION, "results": entries}, lines)
    raise typer.Exit(exit_status(len(failures), len(entries)))


def _table(entries: list[dict[str, Any]]) -> list[str]:
    names = [page_name(one["file"], one.get("page")) for one in entries]
    width = min(max(map(len, names)), 60)
    return [f"{name:{width}}  {_answer(one)}" for name, one in zip(names, entries, strict=True)]


def _answer(entry: dict[str, Any]) -> str:
    if entry["status"] != "ok":
        return f"({entry['status']}: {entry['reason'].removeprefix(entry['file'] + ': ')})"
    best = entry.get("top", [entry])
    return ", ".join(f"{readable(one['label'])} {one['score']:.1%}" for one in best)
