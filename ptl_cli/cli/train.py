"""`ptl train`"""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ptl_cli.cli import train_flags as flags
from ptl_cli.cli.config import Config
from ptl_cli.cli.console import SOME_FAILED, report, working
from ptl_cli.cli.options import (
    Device,
    Jobs,
    Json,
    Overwrite,
    Seed,
    Smooth,
    Tangents,
    examples,
)
from ptl_cli.errors import InputError
from ptl_cli.tangent.options import Variant
from ptl_cli.workflows.training.options import LayerName

if TYPE_CHECKING:
    from ptl_cli.runs.folder import Run
    from ptl_cli.workflows.training.record import Results

EXAMPLES = examples(
    "ptl train",
    "ptl train photos/ --test-share 0.2",
    "ptl train photos/ --model resnet18 --pretrained --at input,layer1 -o runs/mine",
    "ptl train --resume runs/mine",
    "ptl train mnist --distort paper-mnist --recipe paper --at all",
    "ptl train usps --model tangent-knn",
)


def train(
    context: typer.Context,
    data: flags.Data = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The run folder.  [default: a new one in runs/]"),
    ] = None,
    model: flags.Model = None,
    pretrained: flags.Pretrained = None,
    weights: flags.Weights = None,
    layer: Annotated[
        LayerName | None,
        typer.Option(help="The layer to add.  [default: adaptive; pt with --recipe paper]"),
    ] = None,
    views: Annotated[
        int, typer.Option(min=1, max=256, metavar="N", help="Views in each layer.")
    ] = 4,
    at: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PLACES",
            help="What layers follow: input, or any of the model's modules.  [default: input]",
        ),
    ] = None,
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
    resume: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Go on with a run that stopped.")
    ] = None,
    variant: Annotated[
        Variant | None, typer.Option(help="A tangent model's distance.  [default: two-sided]")
    ] = None,
    tangents: Tangents = None,
    smooth: Smooth = None,
    neighbours: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Voters in tangent-knn.  [default: by validation]"),
    ] = None,
    rerank: Annotated[
        bool | None,
        typer.Option(help="Rank them by local deformation too.  [default: on]", show_default=False),
    ] = None,
    epsilon: Annotated[
        float | None, typer.Option(help="tangent-svm's kernel width.  [default: by validation]")
    ] = None,
    cost: Annotated[
        float | None, typer.Option(help="Its cost of an error.  [default: by validation]")
    ] = None,
    edges: Annotated[
        bool | None,
        typer.Option(help="Compare edge directions too.  [default: on]", show_default=False),
    ] = None,
    shifts: Annotated[
        bool | None,
        typer.Option(help="Add its support vectors, shifted.  [default: on]", show_default=False),
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Train a classifier through PT layers or by tangent distance, and save it as a run."""
    options = flags.as_options(locals())
    if resume and output and output.resolve() != resume.resolve():
        raise InputError("a run resumes in its own folder; leave --output out")
    from ptl_cli.networks.team import current_team
    from ptl_cli.workflows.training import job, resuming

    with working(is_silent=not current_team().leads) as on_progress:
        if resume:
            outcome = resuming.resume(resume, options, flags.named(context), on_progress)
        else:
            outcome = job.train(options, output, overwrite, on_progress)
    if outcome.run:
        _report(outcome.run, outcome.results, as_json)
    # torchrun would take a partial success for a crash.
    raise typer.Exit(SOME_FAILED if outcome.failures and current_team().size == 1 else 0)


def _report(run: "Run", results: "Results", as_json: bool) -> None:
    counts = run.settings["data"]["counts"]
    scores = ("Validation", "val", results.val_accuracy), ("Test", "test", results.test_accuracy)
    lines = [
        f"{title} accuracy: {accuracy:.2%} of {counts[split]:,} images"
        for title, split, accuracy in scores
        if accuracy is not None
    ]
    pace, name = f"{results.images_per_second:,.0f} images a second", shlex.quote(str(run.path))
    lines += [f"Took {results.seconds:.0f} s, at {pace}", f"Saved in {run.path}"]
    lines.append(f"Use it with: ptl predict {name} IMAGE")
    if layers := run.settings["layers"]:
        lines.append(f"See its views with: ptl views {name}")
    model, layer = run.settings["model"]["name"], layers[0]["kind"] if layers else "none"
    report(as_json, {"run": run.path, "model": model, "layer": layer, **asdict(results)}, lines)
