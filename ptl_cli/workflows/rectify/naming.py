"""From `--output` and `--format` to a destination, and to each result's name in it."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ptl_cli.datasets.sources import is_folder, output_stem
from ptl_cli.errors import InputError
from ptl_cli.images.formats import FORMATS, format_of
from ptl_cli.outputs import check_file, free_name
from ptl_cli.workflows.inputs import Source
from ptl_cli.workflows.rectify.destinations import Destination, OneFile, OneNpz, OnePdf
from ptl_cli.workflows.rectify.mirror import Mirror
from ptl_cli.workflows.rectify.request import Request


def choose_destination(
    request: Request, sources: Sequence[Source], inputs: Sequence[Path]
) -> Destination:
    """Refuses one that cannot or may not be written. `inputs` is all that the job reads."""
    first, wanted = request.inputs[0], _format_suffix(request.recipe.format)
    is_set = sources[0].member is not None
    is_single = len(sources) == 1 and not is_set and not is_folder(first)
    places = _places(sources, wanted)
    stem = f"{output_stem(first)}-rectified" if len(set(request.inputs)) == 1 else "rectified"
    usual = ".npz" if is_set and not wanted else ""
    if is_single:
        usual = places[sources[0]].suffix
    path = request.output or (Path(stem + usual) if request.resume else free_name(stem, usual))
    suffix = "" if path.is_dir() else path.suffix.lower()
    is_file = suffix in (*FORMATS, ".npz") or (is_single and suffix)
    if not is_file:
        return Mirror(path, places, request, inputs)

    if request.resume:
        raise InputError(f"--resume needs a folder of results, not {path}")
    check_file(path, request.overwrite, inputs)
    if wanted and FORMATS.get(suffix) != FORMATS[wanted]:
        raise InputError(f"--format {request.recipe.format} disagrees with the name {path}")
    if suffix == ".pdf":
        return OnePdf(path)
    if is_set and suffix == ".npz":
        return OneNpz(path)
    if not is_single:
        raise InputError(f"several images need a folder or a .pdf as --output, not {path}")
    format_of(path)
    return OneFile(path)


def _format_suffix(name: str | None) -> str | None:
    suffix = name and "." + name.lower().removeprefix(".")
    if suffix and suffix not in FORMATS:
        raise InputError(f"--format {name} is unknown; try png, jpg, tif, webp or pdf")
    return suffix


def _places(sources: Sequence[Source], suffix: str | None) -> dict[Source, Path]:
    """Where `a.jpg` would get the name of another result, it becomes `a.jpg.png`."""
    places = {}
    for source in sources:
        own = source.place.suffix if source.place.suffix.lower() in FORMATS else ".png"
        places[source] = source.place.with_suffix(suffix or own)
    claims = Counter(str(place).lower() for place in places.values())
    for source, place in places.items():
        if place != source.place and claims[str(place).lower()] > 1:
            longer = f"{source.place}{place.suffix}"
            while claims[longer.lower()]:
                longer += place.suffix
            places[source], claims[longer.lower()] = Path(longer), 1
    return places
