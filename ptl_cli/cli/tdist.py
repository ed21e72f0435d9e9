"""`ptl tdist`"""

from pathlib import Path
from typing import Annotated

import typer

from ptl_cli.cli import tdist_results as results
from ptl_cli.cli.console import SOME_FAILED, note, report, working
from ptl_cli.cli.options import Jobs, Json, Overwrite, Smooth, Tangents, examples
from ptl_cli.errors import InputError
from ptl_cli.progress import note_failures
from ptl_cli.tangent.options import Derivative, DistanceOptions, Variant

EXAMPLES = examples(
    "ptl tdist a.png b.png --report report.png",
    "ptl tdist page.png photo.jpg --align",
    "ptl tdist digit.png --sweep rotation --range -30:30:5",
    "ptl tdist photos/ -o matrix.csv",
    "ptl tdist test/ train/ --top 3",
)


def tdist(
    first: Annotated[
        str, typer.Argument(metavar="A", help="An image, a folder, a data set or SET:SPLIT.")
    ],
    second: Annotated[
        str | None, typer.Argument(metavar="[B]", help="Likewise. By default, A itself.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .csv or .npy of distances, or a sweep's picture."),
    ] = None,
    variant: Annotated[Variant, typer.Option(help="one-sided uses A's tangents.")] = "mean",
    tangents: Tangents = None,
    smooth: Smooth = None,
    size: Annotated[
        int | None,
        typer.Option(metavar="PX", help="The most working pixels along a side.  [default: 32]"),
    ] = None,
    margin: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", help="Left out at each edge.  [default: 0.1 over 32 px, else 0]"
        ),
    ] = None,
    derivative: Annotated[
        Derivative, typer.Option(help="difference takes tangents from two moved copies.")
    ] = "analytic",
    align: Annotated[bool, typer.Option("--align", help="First lay B on A.")] = False,
    report_file: Annotated[
        Path | None, typer.Option("--report", metavar="FILE.png", help="Draw a pair in full.")
    ] = None,
    sweep: Annotated[
        str | None, typer.Option(metavar="TANGENT", help="Plot A against moved copies of itself.")
    ] = None,
    span: Annotated[
        str | None,
        typer.Option("--range", metavar="FIRST:LAST:STEP", help="The sweep's amounts."),
    ] = None,
    top: Annotated[
        int | None, typer.Option(min=1, metavar="K", help="List each image's nearest in B.")
    ] = None,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Measure how far apart images are, once small moves are allowed for."""
    from ptl_cli.inputs.names import kind_of
    from ptl_cli.workflows.tdist.pair import compare_files, sweep_file

    chosen = (sweep or "classic") if tangents is None else tangents
    options = DistanceOptions(variant, chosen, smooth, size, margin, derivative)
    names = [first] if second is None else [first, second]
    many = any(kind_of(name) in ("folder", "set") for name in names) or top is not None
    is_pair = second is not None and not (many or output or sweep)
    if (align or report_file) and not is_pair:
        raise InputError("--align and --report are for two images, without -o, --top or --sweep")
    if span and not sweep:
        raise InputError("--range needs --sweep")

    if sweep:
        if many or second is not None:
            raise InputError("--sweep takes one image, and no --top")
        swept, picture = sweep_file(first, sweep, span, options, output, overwrite)
        report(as_json, *results.of_sweep(swept, variant, picture))
    elif second is not None and is_pair:
        compared = compare_files((first, second), options, align, report_file, overwrite)
        report(as_json, *results.of_pair(*compared, report_file))
    elif many or output:
        _compare_sets(names, options, top, output, overwrite, as_json)
    else:
        raise InputError(f"give a second image to compare {first} with, or --sweep rotation")


def _compare_sets(
    names: list[str],
    options: DistanceOptions,
    top: int | None,
    output: Path | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    from ptl_cli.workflows.tdist.sets import compare_sets

    with working() as on_progress:
        outcome = compare_sets(names, options, top, output, overwrite, on_progress)
    note_failures(list(outcome.failures.values()))
    note(f"Compared {outcome.metric.space.summary}")
    report(as_json, *results.of_sets(outcome))
    raise typer.Exit(SOME_FAILED if outcome.failures else 0)
