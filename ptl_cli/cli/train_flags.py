"""The flags that `ptl train` and `ptl compare` share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from ptl_cli.cli.options import comma_separated
from ptl_cli.errors import InputError
from ptl_cli.geometry import sampling
from ptl_cli.networks import specs
from ptl_cli.workflows.training.options import RecipeName, TrainOptions

Data = Annotated[
    str | None,
    typer.Argument(
        metavar="[DATA]",
        help="A folder of class folders, an .npz, or digits (the default), mnist, "
        "fashion-mnist, usps, svhn, cifar10 or imagenette.",
    ),
]
Model = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="cnn, log-polar, resnet18, vgg16, any other timm name, tangent-knn or tangent-svm.  "
        "[default: by the data]",
    ),
]
Pretrained = Annotated[
    bool | None, typer.Option(help="Start from the hub's weights.", show_default=False)
]
Weights = Annotated[Path | None, typer.Option(metavar="FILE", help="Or from this state_dict.")]
PerChannel = Annotated[
    bool, typer.Option("--per-channel", help="A matrix for each channel of a view.")
]
Interpolation = Annotated[sampling.Interpolation, typer.Option(help="How views sample.")]
Distort = Annotated[
    str | None,
    typer.Option(
        metavar="none|STRENGTH|PRESET",
        help="Train and test on the copy that `ptl distort` would write.  "
        "[default: 0.2 without DATA, else none]",
    ),
]
DistortSeed = Annotated[int, typer.Option(min=0, metavar="N", help="Seed for that copy.")]
Augment = Annotated[
    str | None,
    typer.Option(metavar="none|STRENGTH", help="Fresh poses each epoch.  [default: the recipe's]"),
]
Tilt = Annotated[
    str | None,
    typer.Option(metavar="DEGREES", help="Or fresh camera angles: a tilt such as -50:50."),
]
Pan = Annotated[str | None, typer.Option(metavar="DEGREES", help="A pan such as -50:50.")]
Roll = Annotated[str | None, typer.Option(metavar="DEGREES", help="A roll such as -30:30.")]
Mirror = Annotated[
    bool | None, typer.Option("--mirror", help="Also flip half the images left to right.")
]
Recipe = Annotated[RecipeName, typer.Option(help="Our best, or the paper's as published.")]
Epochs = Annotated[int | None, typer.Option(min=1, metavar="N", help="[default: the recipe's]")]
BatchSize = Annotated[int | None, typer.Option(min=1, metavar="N", help="[default: the recipe's]")]
Lr = Annotated[
    float | None, typer.Option(help="The highest learning rate.  [default: the recipe's]")
]
Size = Annotated[
    int | None,
    typer.Option(
        min=2,
        max=1024,
        metavar="PX",
        help="Fit images into this square.  [default: by the data]",
    ),
]
Resize = Annotated[specs.Resize, typer.Option(help="How other shapes fit that size.")]
Group = Annotated[
    str | None,
    typer.Option(metavar="REGEX", help="Files whose names match alike stay in one split."),
]
TestShare = Annotated[
    float, typer.Option(metavar="SHARE", help="Hold out a test set, where DATA has none.")
]


def named(context: typer.Context) -> set[str]:
    """The options that a flag or `--config` sets, if only to their defaults."""
    sources = {name: context.get_parameter_source(name) for name in context.params}
    return {name for name, source in sources.items() if source and source.name != "DEFAULT"}


def as_options(arguments: Mapping[str, Any]) -> TrainOptions:
    """From those of a command's arguments that are named as its fields are."""
    given = {name: one for name, one in arguments.items() if name in TrainOptions.__annotations__}
    given["at"] = tuple(comma_separated(given.get("at") or ["input"]))
    if (augment := given["augment"]) is not None:
        try:
            given["augment"] = 0.0 if augment == "none" else float(augment)
        except ValueError:
            raise InputError(
                f"--augment takes none or a strength such as 0.1, not {augment!r}"
            ) from None
    return TrainOptions(**given)
