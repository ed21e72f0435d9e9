"""`ptl export`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from ptl_cli.cli.console import report, working
from ptl_cli.cli.options import Json, Overwrite, examples

EXAMPLES = examples("ptl export", "ptl export runs/photos-resnet18 -o model.onnx")


def export(
    run: Annotated[
        Path | None, typer.Argument(metavar="[RUN]", help="By default, the newest here.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The model.  [default: RUN.onnx]")
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a network as ONNX, with a script that runs it without ptl or torch."""
    from ptl_cli.runs.folder import newest_run, open_run

    opened = open_run(run or newest_run())
    from ptl_cli.workflows.inference.export import export

    with working():
        model, script = export(opened, output, overwrite)
    lines = [
        f"Exported {opened.path} to {model}",
        f"Run it with: python {shlex.quote(str(script))} IMAGE",
    ]
    report(as_json, {"run": opened.path, "output": model, "script": script}, lines)
