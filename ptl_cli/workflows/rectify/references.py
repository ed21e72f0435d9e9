"""Which reference each input is laid on."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ptl_cli.datasets.dataset import Dataset
from ptl_cli.datasets.sources import is_array_set, is_folder, load_dataset, load_pages
from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture
from ptl_cli.rectification.reference.prepared import Prepared, counted_pixels
from ptl_cli.workflows.inputs import Source, images_in


@dataclass(frozen=True)
class Reference:
    """Its candidate pages."""

    pictures: list[Picture]
    prepared: list[Prepared]
    numbers: list[int]  # from 1
    is_pdf: bool


def pair_references(
    name: str, page: int | None, mask: Path | None
) -> Callable[[Source], Reference]:
    """One image is prepared once, for all inputs. A folder pairs by name, and a set by number."""
    valid = None if mask is None else counted_pixels(load_pages(str(mask))[0].pixels)

    def reference(origin: str, pages: list[Picture]) -> Reference:
        if page is not None and page > len(pages):
            raise InputError(f"{origin} has no page {page}, only {len(pages)}")
        numbers = [page] if page else list(range(1, len(pages) + 1))
        chosen = [pages[number - 1] for number in numbers]
        prepared = [Prepared(picture.pixels, valid) for picture in chosen]
        return Reference(chosen, prepared, numbers, origin.lower().endswith(".pdf"))

    if is_array_set(name):
        dataset = load_dataset(name)
        return lambda source: reference(name, [_original(dataset, source)])
    if is_folder(name) and Path(name).exists():
        namesakes = defaultdict(list)
        for file in images_in(Path(name)):
            namesakes[file.with_suffix("")].append(file)

        def by_name(source: Source) -> Reference:
            files = namesakes.get(source.place.with_suffix(""), [])
            path = str(name / _namesake(files, source, name))
            return reference(path, load_pages(path))

        return by_name
    only = reference(name, load_pages(name))
    return lambda _: only


def _namesake(files: list[Path], source: Source, folder: str) -> Path:
    if source.place in files:
        return source.place
    if len(files) != 1:
        found = " and ".join(map(str, files)) or "nothing"
        raise InputError(
            f"{folder} needs one image named {source.place.with_suffix('')}, but has {found}"
        )
    return files[0]


def _original(references: Dataset, source: Source) -> Picture:
    if source.member is None:
        raise InputError(
            f"{references.name} is a data set, so it can only be the reference for another"
        )
    dataset, name, number = source.member
    ours, theirs = dataset.splits[name], references.splits.get(name)
    if theirs is not None and len(ours) != len(theirs):  # copies were made, or failures left out
        originals = ours.sources if theirs.sources is None else None
        number = -1 if originals is None else int(originals[number])
    if theirs is None or not 0 <= number < len(theirs):
        raise InputError(f"{references.name} has no {name} image that pairs with this one")
    return Picture(theirs.pixels[number])
