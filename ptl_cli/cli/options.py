"""Flags that several commands share."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from ptl_cli.errors import InputError
from ptl_cli.parallel import limit_workers
from ptl_cli.tangent.options import GROUPS, TANGENTS

Device = Annotated[
    str, typer.Option(metavar="auto|cpu|cuda|mps", help="For networks; auto takes a GPU if it can.")
]
FillOrMode = Annotated[
    str | None,
    typer.Option(
        metavar="reflect|edge|crop|COLOUR",
        help="Outside the image: mirror it, repeat its edge, zoom in until no border shows, or use "
        "a colour's name, #rrggbb or R,G,B.  [default: black, or transparent]",
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=1024,
        metavar="N",
        callback=limit_workers,  # so no command has to pass it on
        help="How many files to work on at a time.  [default: one for each core]",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier output.")]
Resume = Annotated[
    bool,
    typer.Option("--resume", help="In a folder of results, do what is new, changed or failed."),
]
Seed = Annotated[
    int,
    typer.Option(
        min=0, max=2**32 - 1, show_default=True, metavar="N", help="Seed for all that is random."
    ),
]
Smooth = Annotated[
    float | None,
    typer.Option(metavar="SIGMA", help="In working pixels.  [default: 1 at 32 px, 0.71 at 16]"),
]
Tangents = Annotated[
    str | None,
    typer.Option(
        metavar="NAMES",
        help=f"Any of {', '.join([*GROUPS, *TANGENTS])}.  [default: classic]",
    ),
]


class NoRepeatedFlags(TyperCommand):
    """A command that refuses a repeated flag, unless the flag collects its values.

    The parser would silently keep only the last value, and so might drop an experiment's control.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for flag in given:
            may_repeat = flag.multiple or getattr(flag, "is_flag", False) or flag.name == "output"
            if given.count(flag) > 1 and not may_repeat:
                raise InputError(
                    f"{flag.opts[0]} is given more than once, but takes one value; "
                    f"run {ctx.command_path} once for each"
                )
        return super().parse_args(ctx, args)


def angle(meaning: str) -> Any:
    return typer.Option(metavar="DEGREES", help=meaning)


def given_angles(**flags: str | None) -> dict[str, list[float]]:
    """Parse those of `--tilt`, `--pan`, `--roll` and `--fov` that were given."""
    from ptl_cli.geometry.poses import parse_range

    return {name: parse_range(text, name) for name, text in flags.items() if text is not None}


def examples(*commands: str) -> str:
    """The end of a command's help."""
    return "Examples:\n\n\b\n" + "\n".join(f"  {command}" for command in commands)


def comma_separated(values: list[str] | None) -> list[str]:
    """From a flag that may be repeated, or given a list."""
    return [part.strip() for value in values or [] for part in value.split(",")]
