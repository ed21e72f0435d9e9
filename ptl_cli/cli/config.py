"""`--config`: a TOML file of a command's options, which the command line overrides."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from ptl_cli.errors import InputError


def _use_as_defaults(context: typer.Context, path: Path | None) -> None:
    if path is None:
        return
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: not TOML in UTF-8 ({error})") from None
    options = {str(one.name): one for one in context.command.params}
    known = [name for name in options if name not in ("config", "as_json")]
    context.default_map = {}
    for key, value in table.items():
        if (name := key.replace("-", "_")) not in known:
            close = difflib.get_close_matches(name, known, 1)
            hint = f"did you mean {close[0]}?" if close else "the keys are the names in --help"
            raise InputError(f"{path}: unknown key {key}; {hint}")
        context.default_map[name] = _as_typed(value, options[name].multiple, f"{path}: {key}")


def _as_typed(value: Any, repeats: bool, where: str) -> str | list[str]:
    """As text, so that it is checked just as a flag is: 2.5 epochs is an error, and not 2."""
    values = value if isinstance(value, list) and repeats else [value]
    if any(isinstance(one, list | dict) for one in values):
        raise InputError(f"{where} takes a single value")
    return list(map(str, values)) if repeats else str(value)


Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.toml",
        help="Any of these options, by name. Flags override it.",
        callback=_use_as_defaults,
        is_eager=True,
    ),
]
