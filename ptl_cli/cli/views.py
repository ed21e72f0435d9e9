"""`ptl views`"""

from pathlib import Path
from typing import Annotated

import typer

from ptl_cli.cli.console import report, working
from ptl_cli.cli.options import Json, Overwrite, comma_separated, examples

EXAMPLES = examples(
    "ptl views",
    "ptl views runs/digits-adaptive digit.png mnist:test:7 -o seen.png",
    "ptl views --at conv1 --json",
)


def views(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RUN] [IMAGE]...",
            help="A run, by default the newest here; then images, by default a few of its own.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The picture.  [default: views.png]")
    ] = None,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="PLACES", help="Only the layers at these places.  [default: all]"),
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Draw the views that a run's PT layers learned."""
    from ptl_cli.images.formats import FORMATS
    from ptl_cli.inputs.names import kind_of
    from ptl_cli.runs.folder import newest_run, open_run

    images = list(inputs or [])
    first = Path(images[0]) if images else None
    if first and (
        first.is_dir()
        or not (
            first.is_file() or first.suffix.lower() in FORMATS or kind_of(images[0]) == "member"
        )
    ):
        run = open_run(Path(images.pop(0)))
    else:
        run = open_run(newest_run())

    from ptl_cli.workflows.views import show_views

    places = [] if "all" in comma_separated(at) else comma_separated(at)
    with working():
        result = show_views(run, images, places, output, overwrite)
    layers = [
        {"at": layer.at, "size": layer.size, "matrices": layer.matrices.tolist()}
        for layer in result.layers
    ]
    fields = {"output": result.output, "run": run.path, "layers": layers}
    report(as_json, fields, [f"Drew the views of {run.path} in {result.output}"])
