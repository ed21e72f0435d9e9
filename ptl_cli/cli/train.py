"""`ptl train`"""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ptl_cli.cli.console import report, working
from ptl_cli.cli.options import Json, Overwrite, Seed, Smooth, Tangents, comma_separated, examples
from ptl_cli.errors import InputError
from ptl_cli.layers.sampling import Interpolation
from ptl_cli.tangent.options import Variant
from ptl_cli.workflows.train_options import LayerName, ModelName, RecipeName, TrainOptions

EXAMPLES = examples(
    "ptl train",
    "ptl train mnist --distort paper-mnist --layer pt",
    "ptl train mnist --distort paper-mnist --recipe paper --at all",
    "ptl train my-set.npz --views 8 --at input,conv1 -o runs/mine",
    "ptl train usps --model tangent-knn",
)


def train(
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATA]",
            help="An .npz, or digits (the default), mnist, fashion-mnist, usps, svhn or cifar10.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The run folder.  [default: a new one in runs/]"),
    ] = None,
    model: Annotated[
        ModelName, typer.Option(help="The paper's small CNN, or a tangent model.")
    ] = "cnn",
    layer: Annotated[LayerName, typer.Option(help="The layer to add.")] = "pt",
    views: Annotated[
        int, typer.Option(min=1, max=256, metavar="N", help="Views in each layer.")
    ] = 4,
    at: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PLACES",
            help="What layers follow: input, conv1, conv2, conv3 or all.  [default: input]",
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
    options = TrainOptions(
        data="digits" if data is None else data,
        model=model,
        layer=layer,
        views=views,
        at=tuple(comma_separated(at or ["input"])),
        per_channel=per_channel,
        interpolation=interpolation,
        distort=distort or ("0.2" if data is None else "none"),
        distort_seed=distort_seed,
        recipe=recipe,
        augment=None if augment is None else _strength(augment),
        epochs=epochs,
        batch_size=batch_size,
        lr=lr,
        size=size,
        seed=seed,
        variant=variant,
        tangents=tangents,
        smooth=smooth,
        neighbours=neighbours,
        rerank=rerank,
        epsilon=epsilon,
        cost=cost,
        shifts=shifts,
    )
    from ptl_cli.workflows.train import train

    with working() as on_progress:
        run, results = train(options, output, overwrite, on_progress)

    accuracies = {"Validation": results.val_accuracy, "Test": results.test_accuracy}
    lines = [
        f"{split} accuracy: {value:.2%}" for split, value in accuracies.items() if value is not None
    ]
    lines.append(
        f"Took {results.seconds:.0f} s, at {results.images_per_second:,.0f} images a second"
    )
    lines.append(f"Saved in {run}")
    if options.places:
        lines.append(f"See its views with: ptl views {shlex.quote(str(run))}")
    report(
        as_json,
        {
            "run": run,
            "model": model,
            "layer": layer if options.places else "none",
            **asdict(results),
        },
        lines,
    )


def _strength(text: str) -> float:
    try:
        return 0.0 if text == "none" else float(text)
    except ValueError:
        raise InputError(f"--augment takes none or a strength such as 0.1, not {text!r}") from None
