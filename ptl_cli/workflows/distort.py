"""`ptl distort`: one image, a folder or a set, to a distorted copy and its true matrices."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from ptl_cli.batch import OnProgress, ignore_progress
from ptl_cli.datasets.distortion import Distortion, distort_dataset, distort_pages
from ptl_cli.datasets.folders import distort_folder
from ptl_cli.datasets.named import imagenette_folder
from ptl_cli.datasets.npz import write_npz
from ptl_cli.datasets.sources import (
    is_array_set,
    is_folder,
    is_member,
    load_dataset,
    load_pages,
    stem_of,
)
from ptl_cli.errors import InputError
from ptl_cli.images.formats import FORMATS, format_of
from ptl_cli.images.write import write_pages
from ptl_cli.outputs import check_file, check_folder, free_name


@dataclass(frozen=True)
class Distorted:
    output: Path
    count: int
    matrices: list[np.ndarray] | None = None  # for one image: each page's
    preview: Path | None = None
    failures: dict[Path, str] = field(default_factory=dict)


def distort(
    source: str,
    output: Path | None,
    distortion: Distortion,
    overwrite: bool = False,
    previews: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> Distorted:
    stem = f"{stem_of(source)}-distorted"
    if is_array_set(source):
        return _distort_set(
            source, output or free_name(stem, ".npz"), distortion, overwrite, previews
        )
    if is_folder(source):
        output, named = output or free_name(stem), not Path(source).exists()
        if output.suffix.lower() in (*FORMATS, ".npz") and not output.is_dir():
            raise InputError(f"{source} is a folder, so --output must be one too, not {output}")
        check_folder(output, overwrite)  # before any download
        folder = imagenette_folder() if named else Path(source)
        result = distort_folder(
            folder, output, distortion, overwrite, on_progress, val_is_test=named
        )
        return Distorted(output, result.count, failures=result.failures)
    if not (Path(source).exists() or is_member(source)):
        raise InputError(f"{source}: no such image, folder or data set")
    suffix = Path(source).suffix if Path(source).suffix.lower() in FORMATS else ".png"
    return _distort_image(source, output or free_name(stem, suffix), distortion, overwrite)


def _distort_image(source: str, output: Path, distortion: Distortion, overwrite: bool) -> Distorted:
    if distortion.copies > 1:
        raise InputError("--copies needs a folder or a data set; for one image, vary --seed")
    check_file(output, overwrite, [Path(source)])
    format_of(output)
    pages, matrices = distort_pages(load_pages(source), distortion.poses(1)[0, 0], distortion.fill)
    write_pages(output, pages)
    return Distorted(output, 1, matrices)


def _distort_set(
    source: str, output: Path, distortion: Distortion, overwrite: bool, previews: bool
) -> Distorted:
    check_file(output, overwrite, [Path(source)])
    if output.suffix.lower() != ".npz":
        raise InputError(f"{source} is a data set, so --output must end in .npz, unlike {output}")
    original = load_dataset(source)
    distorted = distort_dataset(original, distortion)
    write_npz(output, distorted, asdict(distortion))
    result = Distorted(output, sum(map(len, distorted.splits.values())))
    if not previews:
        return result

    from ptl_cli.reports.before_after import draw_before_after

    first, preview = next(iter(original.splits)), free_name(output.with_suffix(""), ".png")
    title = f"{source}, distorted at strength {distortion.strength:g}"
    write_pages(
        preview, [draw_before_after(original.splits[first], distorted.splits[first], title)]
    )
    return replace(result, preview=preview)
