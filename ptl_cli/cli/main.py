"""The `ptl` command, and how it ends."""

import errno
import gc
import logging
import os
import sys
import warnings
from importlib import import_module
from typing import Annotated

import typer

from ptl_cli import __version__
from ptl_cli.cli.console import BAD_INPUT, FAILED, INTERRUPTED, note, show_library_notes
from ptl_cli.cli.options import NoRepeatedFlags, examples
from ptl_cli.errors import InputError, PtlError
from ptl_cli.images.formats import MOST_PIXELS
from ptl_cli.parallel import limit_workers

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_MODULES = {  # by command. Each has a function of its own name, and EXAMPLES
    "distort": "distort",
    "train": "train",
    "eval": "evaluate",
    "adapt": "adapt",
    "predict": "predict",
    "export": "export",
    "compare": "compare",
    "views": "views",
    "rectify": "rectify",
    "tdist": "tdist",
}
_MEASURING = ("compare", "eval", "adapt")  # where a repeated flag would seem to ask for more rows
_EXAMPLES = examples(
    "ptl distort", "ptl train", "ptl views", "ptl rectify img.png", "ptl tdist a.png b.png"
)


def _app(arguments: list[str]) -> typer.Typer:
    """With only the command that is asked for: building all takes a tenth of a short one's time."""
    app = typer.Typer(
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        epilog=_EXAMPLES,
    )
    app.callback(invoke_without_command=True)(ptl)
    for command in [name for name in _MODULES if name in arguments[:1]] or _MODULES:
        module = import_module(f"ptl_cli.cli.{_MODULES[command]}")
        kind = NoRepeatedFlags if command in _MEASURING else None
        app.command(command, cls=kind, epilog=module.EXAMPLES)(getattr(module, _MODULES[command]))
    return app


def ptl(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Perspective transformation layers, for images seen from the wrong viewpoint."""
    if version or context.invoked_subcommand is None:
        print(f"ptl {__version__}" if version else context.get_help())
        raise typer.Exit
    _set_up_decoders()


def _set_up_decoders() -> None:
    """Raise Pillow's size limit to ours, and silence decoders, whose complaints become our errors.

    These settings hold for the whole process, so the command makes them and the library does not.
    """
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = MOST_PIXELS
    warnings.filterwarnings("ignore", module="PIL")
    logging.getLogger("tifffile").addHandler(logging.NullHandler())
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")


def main() -> None:
    # Imports make many objects and no garbage: searching them, then and at exit, is wasted time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Or typer's validation would read every installed package's metadata.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    if sys.argv[1:2] in (["distort"], ["rectify"], ["tdist"]):
        # They share the cores by themselves, and these threads would spin for a tenth of a second.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """The exit status. Whatever a user can cause ends in one line, not a traceback."""
    show_library_notes()
    limit_workers(None)
    try:
        return _app(arguments)(arguments, prog_name="ptl", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _fail(error.format_message(), BAD_INPUT)
    except PtlError as error:
        return _fail(error, BAD_INPUT if isinstance(error, InputError) else FAILED)
    except OSError as error:
        fix = "; free some space, or write elsewhere" if error.errno == errno.ENOSPC else ""
        where = f"{error.filename}: " if error.filename else ""
        return _fail(f"{where}{error.strerror or error}{fix}", FAILED)
    except MemoryError:
        return _fail("out of memory; use fewer or smaller images", FAILED)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED


def _fail(message: object, status: int) -> int:
    note(f"ptl: {message}")
    return status
