"""The whole job, for each kind of source."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ptl_cli.batch import OnProgress, ignore_progress
from ptl_cli.datasets.annotations.layout import Layout
from ptl_cli.datasets.annotations.naming import label_name
from ptl_cli.datasets.annotations.nearby import layout_of_image, note_labels_outside
from ptl_cli.datasets.distorted import distort_dataset
from ptl_cli.datasets.distortion import Distortion
from ptl_cli.datasets.files import Distorter, Task
from ptl_cli.datasets.folder_plan import FolderPlan, folder_layout
from ptl_cli.datasets.folders import distort_folder
from ptl_cli.datasets.listing import note_left_out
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
from ptl_cli.errors import InputError, PtlError
from ptl_cli.images.formats import FORMATS, format_of
from ptl_cli.outputs import check_file, check_folder, free_name, write_file
from ptl_cli.workflows.distorting.request import Request

_MANY_BYTES = 2**25  # of files, which repay loading the compiled warp


@dataclass(frozen=True)
class Distorted:
    output: Path
    count: int
    dropped: int = 0  # labels of which too little was left
    failures: dict[Path, str] = field(default_factory=dict)
    single: dict[str, Any] = field(default_factory=dict)  # one image's matrices and label files


def distort(request: Request, on_progress: OnProgress = ignore_progress) -> Distorted:
    source, distortion = request.source, request.distortion()
    stem = f"{stem_of(source)}-distorted"
    if is_array_set(source):
        return _distort_set(request, request.output or free_name(stem, ".npz"), distortion)
    if not is_folder(source) and distortion.copies == 1:
        suffix = Path(source).suffix if Path(source).suffix.lower() in FORMATS else ".png"
        return _distort_image(request, request.output or free_name(stem, suffix))
    output = request.output or free_name(stem)
    if output.suffix.lower() in (*FORMATS, ".npz") and not output.is_dir():
        cause = f"{source} is a folder" if is_folder(source) else "there are several --copies"
        raise InputError(f"{cause}, so --output must be a folder, not {output}")
    check_folder(output, request.overwrite, [Path(source)])
    result = distort_folder(plan_files(request, output), output, on_progress)
    return Distorted(output, **vars(result))


def plan_files(request: Request, output: Path | None) -> FolderPlan:
    """For a folder, or one image."""
    source, path = request.source, Path(request.source)
    distortion = request.distortion()
    settings = distortion, request.min_visible, request.mask_fill
    if is_folder(source):
        root = path if path.exists() else imagenette_folder()
        layout = folder_layout(root, output, distortion.copies, request.labels)
        plan = FolderPlan(Distorter(root, layout, *settings), val_is_test=root != path)
        many = bool(plan.file_sizes.sum() * distortion.copies >= _MANY_BYTES)
        return replace(plan, distorter=replace(plan.distorter, many=many))
    if is_member(source):
        pages, layout = load_pages(source), Layout([f"{stem_of(source)}.png"])
        return FolderPlan(Distorter(Path(), layout, *settings, read=lambda _: pages))
    if not path.exists():
        raise InputError(f"{source}: no such image, folder or data set")
    layout = layout_of_image(path) if request.labels else Layout([path.name])
    return FolderPlan(Distorter(path.parent, layout, *settings))


def _distort_image(request: Request, output: Path) -> Distorted:
    plan = plan_files(request, output)
    distorter, (name,) = plan.distorter, plan.images
    labels = distorter.layout.own_labels(name)
    inputs = [distorter.root / one for one in (name, *labels)]
    for own in (output.name, *(label_name(label, name, output.name) for label in labels)):
        check_file(output.parent / own, request.overwrite, inputs)
    format_of(output)
    task = Task(name, [output.name], distorter.distortion.poses(1))
    (made,) = distorter.run([task], lambda own, data: write_file(output.parent / own, data))
    if isinstance(made, PtlError):
        raise made
    note_left_out([*distorter.layout.left_out, *made.left_out], "is no label that ptl can move")
    if request.labels and not labels and not is_member(request.source):
        note_labels_outside(inputs[0])
    single = {key: value for key, value in made.copies[0].items() if "matri" in key}
    written = [output.parent / own for own in made.copies[0]["labels"]]
    return Distorted(
        output, 1, made.dropped, single=single | ({"labels": written} if written else {})
    )


def _distort_set(request: Request, output: Path, distortion: Distortion) -> Distorted:
    check_file(output, request.overwrite, [Path(request.source)])
    if output.suffix.lower() != ".npz":
        cause = f"{request.source} is a data set"
        raise InputError(f"{cause}, so --output must end in .npz, unlike {output}")
    distorted = distort_dataset(load_dataset(request.source), distortion)
    write_npz(output, distorted, asdict(distortion))
    return Distorted(output, sum(map(len, distorted.splits.values())))
