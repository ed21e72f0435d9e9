"""The whole job, for each kind of source."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from ptl_cli.annotations.naming import label_name
from ptl_cli.batch import OnProgress, ignore_progress, tuned_for_photos
from ptl_cli.datasets.listing import note_left_out
from ptl_cli.datasets.npz import write_npz
from ptl_cli.datasets.sources import is_array_set, is_folder, load_dataset, output_stem
from ptl_cli.distortion.sets import distort_dataset
from ptl_cli.errors import InputError
from ptl_cli.images.formats import format_of, is_image_name
from ptl_cli.outputs import check_file, check_folder, free_name, write_file
from ptl_cli.workflows.distort.files import Task
from ptl_cli.workflows.distort.folders import distort_folder
from ptl_cli.workflows.distort.request import Request
from ptl_cli.workflows.distort.source import note_layout, plan_files


@dataclass(frozen=True)
class Distorted:
    output: Path
    count: int
    dropped: int = 0  # labels of which too little was left
    failures: dict[Path, str] = field(default_factory=dict)
    matrices: list[list[list[float]]] = field(default_factory=list)  # of one image's pages
    labels: list[Path] = field(default_factory=list)  # and its label files


def distort(request: Request, on_progress: OnProgress = ignore_progress) -> Distorted:
    source, stem = request.source, f"{output_stem(request.source)}-distorted"
    if is_array_set(source):
        return _distort_set(request, request.output or free_name(stem, ".npz"))
    if is_folder(source) or request.distortion.copies > 1:
        return _distort_into_folder(request, request.output or free_name(stem), on_progress)
    suffix = Path(source).suffix if is_image_name(source) else ".png"
    return _distort_image(request, request.output or free_name(stem, suffix))


def _distort_into_folder(request: Request, output: Path, on_progress: OnProgress) -> Distorted:
    source = request.source
    if (is_image_name(output.name) or output.suffix.lower() == ".npz") and not output.is_dir():
        cause = f"{source} is a folder" if is_folder(source) else "there are several --copies"
        raise InputError(f"{cause}, so --output must be a folder, not {output}")
    check_folder(output, request.overwrite, [Path(source)])
    plan = plan_files(request, output)
    note_layout(plan.distorter.layout, request)
    with tuned_for_photos(len(plan.images)):
        result = distort_folder(plan, output, on_progress)
    return Distorted(output, result.count, result.dropped, result.failures)


def _distort_image(request: Request, output: Path) -> Distorted:
    distorter = plan_files(request, output).distorter
    (name,) = distorter.layout.images
    labels = distorter.layout.own_labels(name)
    inputs = [distorter.root / one for one in (name, *labels)]
    for own in (output.name, *(label_name(label, name, output.name) for label in labels)):
        check_file(output.parent / own, request.overwrite, inputs)
    format_of(output)
    task = Task(name, [output.name], request.distortion.poses(1))
    made = distorter.distort(task, lambda own, data: write_file(output.parent / own, data))
    note_layout(distorter.layout, request)
    note_left_out(made.left_out, "is no YOLO label")
    (line,) = made.copies
    matrices = line.get("page_matrices", [line["matrix"]])
    written = [output.parent / own for own in line["labels"]]
    return Distorted(output, 1, made.dropped, matrices=matrices, labels=written)


def _distort_set(request: Request, output: Path) -> Distorted:
    check_file(output, request.overwrite, [Path(request.source)])
    if output.suffix.lower() != ".npz":
        cause = f"{request.source} is a data set"
        raise InputError(f"{cause}, so --output must end in .npz, unlike {output}")
    distorted = distort_dataset(load_dataset(request.source), request.distortion)
    write_npz(output, distorted, asdict(request.distortion))
    return Distorted(output, sum(map(len, distorted.splits.values())))
