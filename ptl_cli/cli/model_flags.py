"""The flags that say how to use somebody else's model, which eval, predict and adapt share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ptl_cli.networks import specs

if TYPE_CHECKING:
    from ptl_cli.workflows.inference.loading import ModelOptions

KINDS = "A run, an .onnx file, or timm:NAME"
Weights = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="For timm:NAME, a checkpoint with its own classifier."),
]
Normalise = Annotated[
    str | None,
    typer.Option(
        "--normalise",
        "--normalize",
        metavar="none|imagenet|R,G,B:R,G,B",
        help="The mean and deviation of pixels in 0..1.  [default: timm's; ONNX needs it]",
    ),
]
Size = Annotated[
    int | None,
    typer.Option(
        min=2,
        max=2048,
        metavar="PX",
        help="Fit images into this square.  [default: the graph's, or timm's]",
    ),
]
Resize = Annotated[
    specs.Resize | None,
    typer.Option(help="How other shapes fit that size.  [default: timm's; squash for ONNX]"),
]
Classes = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="One name a line, in the order of the outputs.  [default: the sorted folder names]",
    ),
]
FillOutside = Annotated[
    str | None,
    typer.Option(
        metavar="reflect|edge|crop|COLOUR",
        help="What shows outside an angled picture.  [default: reflect]",
    ),
]


def describe_angles(angles: Mapping[str, Sequence[float]]) -> str:
    """Put ranges of angles into words, such as "tilt -50° to 50°, pan 30°"."""
    spans = {name: " to ".join(f"{end:g}°" for end in ends) for name, ends in angles.items()}
    return ", ".join(f"{name} {span}" for name, span in spans.items())


def model_options(arguments: Mapping[str, Any]) -> "ModelOptions":
    """Pick the model's options out of a command's arguments."""
    from ptl_cli.workflows.inference.loading import ModelOptions

    return ModelOptions(**{name: arguments[name] for name in ModelOptions.__annotations__})
