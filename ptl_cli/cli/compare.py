"""`ptl compare`"""

from pathlib import Path
from typing import Annotated

import typer

from ptl_cli.cli import train_flags as flags
from ptl_cli.cli.config import Config
from ptl_cli.cli.console import SOME_FAILED, report, working
from ptl_cli.cli.options import Device, Jobs, Json, Seed, examples
from ptl_cli.workflows.comparing.grid import make_rows

EXAMPLES = examples(
    "ptl compare digits --distort 0.3 --layer none,pt,adaptive,stn --epochs 10",
    "ptl compare mnist --layer pt --views 4,8 --at input --at conv1 --seeds 3 --dry-run",
)


def compare(
    data: flags.Data = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A folder. If it holds a comparison, that goes on."),
    ] = None,
    layer: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Any of none, pt, adaptive, stn, etn.  [default: all]"),
    ] = None,
    views: Annotated[
        list[str] | None, typer.Option(metavar="N,...", help="For pt and adaptive.  [default: 4]")
    ] = None,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="PLACES", help="Repeat it for more rows.  [default: input]"),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=100, metavar="N", help="Runs of each row.")] = 3,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the rows.")] = False,
    model: flags.Model = None,
    pretrained: flags.Pretrained = None,
    weights: flags.Weights = None,
    per_channel: flags.PerChannel = False,
    interpolation: flags.Interpolation = "bilinear",
    distort: flags.Distort = None,
    distort_seed: flags.DistortSeed = 0,
    augment: flags.Augment = None,
    tilt: flags.Tilt = None,
    pan: flags.Pan = None,
    roll: flags.Roll = None,
    mirror: flags.Mirror = None,
    recipe: flags.Recipe = "default",
    epochs: flags.Epochs = None,
    batch_size: flags.BatchSize = None,
    lr: flags.Lr = None,
    size: flags.Size = None,
    resize: flags.Resize = "pad",
    group: flags.Group = None,
    test_share: flags.TestShare = 0.0,
    device: Device = "auto",
    config: Config = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Train layers, views and positions under one recipe, and tabulate them."""
    by_row = ("layer", "views", "at")
    options = flags.as_options({name: one for name, one in locals().items() if name not in by_row})
    rows = make_rows(layer, views, at)
    if dry_run:
        lines = [*(row.title for row in rows), f"{len(rows) * seeds} runs, with {seeds} seeds"]
        report(as_json, {"rows": [row._asdict() for row in rows], "seeds": seeds}, lines)
        return
    from ptl_cli.workflows.comparing.job import compare
    from ptl_cli.workflows.comparing.table import as_markdown

    with working() as on_progress:
        path, table, failures = compare(options, rows, seeds, output, on_progress)
    lines = [*as_markdown(table), "", f"Saved in {path}, with errors.png and outputs.png"]
    report(as_json, {"output": path, "rows": [line.fields() for line in table]}, lines)
    is_partial = failures or any(len(line.runs) < seeds for line in table)
    raise typer.Exit(SOME_FAILED if is_partial else 0)
