"""`ptl train`"""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ptl_cli.cli.config import Config
from ptl_cli.cli.console import SOME_FAILED, report, working
from ptl_cli.cli.options import (
    Device,
    Json,
    Overwrite,
    Seed,
    Smooth,
    Tangents,
    comma_separated,
    examples,
)
from ptl_cli.errors import InputError
from ptl_cli.layers.sampling import Interpolation
from ptl_cli.networks.specs import Resize
from ptl_cli.tangent.options import Variant
from ptl_cli.workflows.training.options import LayerName, RecipeName, TrainOptions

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
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATA]",
            help="A folder of class folders, an .npz, or digits (the default), mnist, "
            "fashion-mnist, usps, svhn, cifar10 or imagenette.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The run folder.  [default: a new one in runs/]"),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="cnn, resnet18, vgg16, any other timm name, tangent-knn or tangent-svm.  "
            "[default: by the data]",
        ),
    ] = None,
    pretrained: Annotated[
        bool | None, typer.Option(help="Start from the hub's weights.", show_default=False)
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Or from this state_dict.")
    ] = None,
    layer: Annotated[LayerName, typer.Option(help="The layer to add.")] = "pt",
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
    per_channel: Annotated[
        bool, typer.Option("--per-channel", help="A matrix for each channel of a view.")
    ] = False,
    interpolation: Annotated[Interpolation, typer.Option(help="How views sample.")] = "bilinear",
    distort: Annotated[
        str | None,
        typer.Option(
            metavar="none|STRENGTH|PRESET",
            help="Train and test on the copy that `ptl distort` would write.  "
            "[default: 0.2 without DATA, else none]",
        ),
    ] = None,
    distort_seed: Annotated[int, typer.Option(min=0, metavar="N", help="Seed for that copy.")] = 0,
    augment: Annotated[
        str | None,
        typer.Option(
            metavar="none|STRENGTH", help="Fresh poses each epoch.  [default: the recipe's]"
        ),
    ] = None,
    mirror: Annotated[
        bool | None, typer.Option("--mirror", help="Also flip half the images left to right.")
    ] = None,
    recipe: Annotated[
        RecipeName, typer.Option(help="Our best, or the paper's as published.")
    ] = "default",
    epochs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="[default: the recipe's]")
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="[default: the recipe's]")
    ] = None,
    lr: Annotated[
        float | None, typer.Option(help="The highest learning rate.  [default: the recipe's]")
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(
            min=2,
            max=1024,
            metavar="PX",
            help="Fit images into this square.  [default: by the data]",
        ),
    ] = None,
    resize: Annotated[Resize, typer.Option(help="How other shapes fit that size.")] = "pad",
    group: Annotated[
        str | None,
        typer.Option(metavar="REGEX", help="Files whose names match alike stay in one split."),
    ] = None,
    test_share: Annotated[
        float, typer.Option(metavar="SHARE", help="Hold out a test set, where DATA has none.")
    ] = 0.0,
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
    shifts: Annotated[
        bool | None,
        typer.Option(help="Add its support vectors, shifted.  [default: on]", show_default=False),
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train a classifier through PT layers or by tangent distance, and save it as a run."""
    given = {
        name: value for name, value in locals().items() if name in TrainOptions.__annotations__
    }
    given["at"] = tuple(comma_separated(at or ["input"]))
    given["augment"] = None if augment is None else _strength(augment)
    options = TrainOptions(**given)
    if resume and output and output.resolve() != resume.resolve():
        raise InputError("a run resumes in its own folder; leave --output out")
    from ptl_cli.networks.team import current_team
    from ptl_cli.workflows.training import job

    with working(is_silent=not current_team().leads) as on_progress:
        if resume:
            outcome = job.resume(resume, options, on_progress)
        else:
            outcome = job.train(options, output, overwrite, on_progress)
    if outcome.run:
        _report(outcome.run, outcome.results, as_json)
    # torchrun would take a partial success for a crash.
    raise typer.Exit(SOME_FAILED if outcome.failures and current_team().size == 1 else 0)


def _report(run: "Run", results: "Results", as_json: bool) -> None:
    accuracies = {"Validation": results.val_accuracy, "Test": results.test_accuracy}
    lines = [f"{split} accuracy: {one:.2%}" for split, one in accuracies.items() if one is not None]
    pace, name = f"{results.images_per_second:,.0f} images a second", shlex.quote(str(run.path))
    lines += [f"Took {results.seconds:.0f} s, at {pace}", f"Saved in {run.path}"]
    lines.append(f"Use it with: ptl predict {name} IMAGE")
    if layers := run.settings["layers"]:
        lines.append(f"See its views with: ptl views {name}")
    model, layer = run.settings["model"]["name"], layers[0]["kind"] if layers else "none"
    report(as_json, {"run": run.path, "model": model, "layer": layer, **asdict(results)}, lines)


def _strength(text: str) -> float:
    try:
        return 0.0 if text == "none" else float(text)
    except ValueError:
        raise InputError(f"--augment takes none or a strength such as 0.1, not {text!r}") from None
