"""`ptl rectify` from start to end: which images, into what, and the report."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ptl_cli.errors import InputError
from ptl_cli.images.formats import FORMATS, format_of
from ptl_cli.inputs.collection import Item, gather_items, is_one_image
from ptl_cli.inputs.names import file_behind, output_stem
from ptl_cli.progress import OnProgress, ignore_progress
from ptl_cli.results.output_file import OutputFile, OutputImage
from ptl_cli.results.records import RECTIFIED, is_rectified, read_rectified
from ptl_cli.workflows.rectify.folder import rectify_into_folder
from ptl_cli.workflows.rectify.one_file import rectify_into_file
from ptl_cli.workflows.rectify.record import PageRecord
from ptl_cli.workflows.rectify.rectifier import Rectifier
from ptl_cli.workflows.rectify.reporting import report_pages, write_report
from ptl_cli.workflows.rectify.request import Recipe, Request


@dataclass(frozen=True)
class RectifyOutcome:
    results: list[PageRecord]  # in the inputs' order
    output: Path
    reports: list[Path]


def rectify_files(request: Request, on_progress: OnProgress = ignore_progress) -> RectifyOutcome:
    items = gather_items(request.inputs, request.output, in_natural_order=True)
    is_alone = is_one_image(request.inputs)
    if request.recipe.only_page and not is_alone:
        raise InputError("--only-page needs one input file")
    suffix = _format_suffix(request.recipe.format)
    places = _places(items, suffix)
    is_of_one_name = len(set(request.inputs)) == 1
    default = f"{output_stem(request.inputs[0])}-rectified" if is_of_one_name else "rectified"
    if is_alone:
        default += PurePosixPath(places[0]).suffix
    elif items[0].member and not suffix:
        default += ".npz"

    file = _output_file(request, default, items, suffix)
    path = file.path if file else request.output or Path(default)
    request = replace(request, recipe=_with_rotation(request, path))
    results_inside = [] if file else [RECTIFIED, *places]
    reports = report_pages(request, items, len(items), path, results_inside)
    rectifier = Rectifier(request.recipe)
    if file:
        records = rectify_into_file(items, rectifier, file, is_alone, on_progress)
        path = file.path
    else:
        path, records = rectify_into_folder(request, default, items, places, rectifier, on_progress)

    results = [(item, page) for item, pages in zip(items, records, strict=True) for page in pages]
    if len(results) > len(items):  # some files had several pages
        with suppress(InputError):  # it is too late to refuse, so the report is shorter
            reports = report_pages(request, items, len(results), path, results_inside)
    drawn = write_report(reports, results, rectifier)
    return RectifyOutcome([page for _, page in results], path, drawn)


def _with_rotation(request: Request, output: Path) -> Recipe:
    """Settle the default of `--rotate`. A folder that was begun with no turns resumes with none."""
    recipe = request.recipe
    if recipe.rotate not in (None, "auto"):
        return recipe
    is_resumed = recipe.rotate is None and request.resume and is_rectified(output)
    had_none = is_resumed and "rotate" not in read_rectified(output / RECTIFIED)["recipe"]
    return replace(recipe, rotate="auto" if recipe.is_searching and not had_none else "none")


def _output_file(
    request: Request, default: str, items: Sequence[Item], wanted_suffix: str | None
) -> OutputFile | None:
    """Check the name of the one file that is to hold the results. Return None for a folder."""
    path, is_alone = request.output or Path(default), is_one_image(request.inputs)
    suffix = "" if request.output and path.is_dir() else path.suffix.lower()
    if not (suffix in (*FORMATS, ".npz") or (is_alone and suffix)):
        return None
    if request.resume:
        raise InputError(f"--resume needs a folder of results, not {path}")
    if wanted_suffix and FORMATS.get(suffix) != FORMATS[wanted_suffix]:
        raise InputError(f"--format {request.recipe.format} disagrees with the name {path}")
    naming = request.output, request.overwrite, request.paths_read(items), default
    if suffix == ".npz" and items[0].member:
        return OutputFile(*naming)
    if not (is_alone or suffix == ".pdf"):
        raise InputError(f"several images need a folder or a .pdf as --output, not {path}")
    format_of(path)
    return OutputImage(*naming, made_from=map(file_behind, request.inputs))


def _format_suffix(name: str | None) -> str | None:
    suffix = name and "." + name.lower().removeprefix(".")
    if suffix and suffix not in FORMATS:
        raise InputError(f"--format {name} is unknown; try png, jpg, tif, webp or pdf")
    return suffix


def _places(items: Sequence[Item], suffix: str | None) -> list[str]:
    """Name each result. Where `a.jpg` would get the name of another, it becomes `a.jpg.png`."""
    places = []
    for path in (PurePosixPath(item.place) for item in items):
        own = path.suffix if path.suffix.lower() in FORMATS else ".png"
        places.append(str(path.with_suffix(suffix or own)))
    claims = Counter(map(str.lower, places))
    for number, item in enumerate(items):
        if places[number] != item.place and claims[places[number].lower()] > 1:
            ending = PurePosixPath(places[number]).suffix
            places[number] = item.place + ending
            while claims[places[number].lower()]:
                places[number] += ending
            claims[places[number].lower()] = 1
    return places
