"""`ptl distort` from start to end, for an image, a folder or a set."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from ptl_cli.annotations.naming import label_name
from ptl_cli.annotations.nearby import names_beside
from ptl_cli.datasets.npz import write_npz
from ptl_cli.errors import InputError
from ptl_cli.images.formats import format_of, is_image_name
from ptl_cli.inputs.collection import load_dataset
from ptl_cli.inputs.names import file_behind, kind_of, output_stem
from ptl_cli.progress import OnProgress, ignore_progress
from ptl_cli.results.output_file import OutputFile, OutputImage
from ptl_cli.workflows.distort.arrays import distort_splits
from ptl_cli.workflows.distort.files import Copies
from ptl_cli.workflows.distort.folders import distort_folder
from ptl_cli.workflows.distort.request import Request
from ptl_cli.workflows.distort.source import note_plan, plan_files


@dataclass(frozen=True)
class Distorted:
    output: Path
    count: int
    dropped: int = 0  # labels of which too little was left
    failures: dict[Path, str] = field(default_factory=dict)
    matrices: list[list[list[float]]] = field(default_factory=list)  # of one image's pages
    labels: list[Path] = field(default_factory=list)  # and its label files


def distort(request: Request, on_progress: OnProgress = ignore_progress) -> Distorted:
    source, kind = request.source, kind_of(request.source)
    stem = f"{output_stem(source)}-distorted"
    has_several_outputs = request.distortion.copies > 1 or request.keep_originals
    if kind == "folder" or (kind != "set" and has_several_outputs):
        return _distort_into_folder(request, stem, on_progress)
    if request.resume:
        raise InputError(f"--resume needs a folder of results, but {source} gives one file")
    if kind == "set":
        return _distort_set(request, f"{stem}.npz")
    return _distort_image(
        request, stem + (Path(source).suffix if is_image_name(source) else ".png")
    )


def _distort_into_folder(request: Request, default: str, on_progress: OnProgress) -> Distorted:
    source, output = request.source, request.output or Path(default)
    if (is_image_name(output.name) or output.suffix.lower() == ".npz") and not output.is_dir():
        if kind_of(source) == "folder":
            cause = f"{source} is a folder"
        elif request.distortion.copies > 1:
            cause = "there are several --copies"
        else:
            cause = "the original is kept too"
        raise InputError(f"{cause}, so --output must be a folder, not {output}")
    result = distort_folder(request, plan_files(request), default, on_progress)
    return Distorted(result.path, result.count, result.dropped, result.failures)


def _distort_image(request: Request, default: str) -> Distorted:
    plan = plan_files(request)
    distorter, (name,) = plan.distorter, plan.images
    labels = [file.name for file in distorter.layout.own_labels(name)]

    def labels_beside(path: Path) -> list[Path]:
        """Those that will be written, and any that an image which is being replaced has now."""
        is_replaced = request.overwrite and request.output and path.is_file()
        earlier = names_beside(path) if is_replaced else []
        new = [label_name(label, name, path.name) for label in labels]
        return [path.with_name(label) for label in (*new, *earlier)]

    source = file_behind(request.source)
    inputs = source, *plan.task(0).reads
    output = OutputImage(
        request.output, request.overwrite, inputs, default, labels_beside, [source]
    )
    planned, written = output.path.name, dict[str, bytes]()
    format_of(output.path)
    made = distorter.distort(Copies(name, [planned], plan.poses[0]), written.__setitem__)

    def label_files(path: Path) -> dict[Path, bytes]:
        """Name them after the image, which may not have got the name that was planned."""
        names = {label_name(one, name, planned): label_name(one, name, path.name) for one in labels}
        return {path.with_name(names[one]): written[one] for one in names if one in written}

    path = output.write(written[planned], label_files)
    note_plan(plan)
    (line,) = made.copies
    matrices = line.get("page_matrices", [line["matrix"]])
    return Distorted(path, 1, made.dropped, matrices=matrices, labels=list(label_files(path)))


def _distort_set(request: Request, default: str) -> Distorted:
    output = OutputFile(request.output, request.overwrite, [file_behind(request.source)], default)
    if output.path.suffix.lower() != ".npz":
        cause = f"{request.source} is a data set"
        raise InputError(f"{cause}, so --output must end in .npz, unlike {output.path}")
    distorted = distort_splits(load_dataset(request.source), request)
    with output.writing() as aside:
        write_npz(aside, distorted, asdict(request.distortion))
    return Distorted(output.path, sum(map(len, distorted.splits.values())))
