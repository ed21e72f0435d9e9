"""The `ptl` command, and how it ends."""

import errno
import gc
import sys
from typing import Annotated

import typer

from ptl_cli import __version__
from ptl_cli.cli import compare, distort, evaluate, export, predict, rectify, tdist, train, views
from ptl_cli.cli.console import BAD_INPUT, FAILED, INTERRUPTED, note, show_library_notes
from ptl_cli.cli.options import examples
from ptl_cli.errors import InputError, PtlError

_OBJECTS_BETWEEN_COLLECTIONS = 100_000

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=examples(
        "ptl distort",
        "ptl train",
        "ptl views",
        "ptl rectify img.png",
        "ptl tdist a.png b.png",
    ),
)
app.command(epilog=distort.EXAMPLES)(distort.distort)
app.command(epilog=train.EXAMPLES)(train.train)
app.command("eval", epilog=evaluate.EXAMPLES)(evaluate.evaluate)
app.command(epilog=predict.EXAMPLES)(predict.predict)
app.command(epilog=export.EXAMPLES)(export.export)
app.command(epilog=compare.EXAMPLES)(compare.compare)
app.command(epilog=views.EXAMPLES)(views.views)
app.command(epilog=rectify.EXAMPLES)(rectify.rectify)
app.command(epilog=tdist.EXAMPLES)(tdist.tdist)


@app.callback(invoke_without_command=True)
def ptl(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Perspective transformation layers, for images seen from the wrong viewpoint."""
    if version or context.invoked_subcommand is None:
        print(f"ptl {__version__}" if version else context.get_help())
        raise typer.Exit


def main() -> None:
    # Imports make many objects and no garbage: searching them, then and at exit, is wasted time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """The exit status. Whatever a user can cause ends in one line, not a traceback."""
    show_library_notes()
    try:
        return app(arguments, prog_name="ptl", standalone_mode=False) or 0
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
