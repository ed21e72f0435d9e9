"""A few of a job's results beside their originals. The job's own code makes them."""

from pathlib import Path
from tempfile import TemporaryDirectory

from ptl_cli.annotations.coco import CocoFile, read_document
from ptl_cli.annotations.index import ImageIndex
from ptl_cli.annotations.interface import LabelFile, SourceImage
from ptl_cli.annotations.marks import Mark
from ptl_cli.distortion.sets import find_origins
from ptl_cli.errors import PtlError
from ptl_cli.geometry.homography import Size
from ptl_cli.images.formats import is_image_name
from ptl_cli.images.picture import Picture
from ptl_cli.images.read import read_pages
from ptl_cli.images.write import OutputFigure
from ptl_cli.inputs.collection import load_dataset
from ptl_cli.inputs.names import file_behind, kind_of, output_stem
from ptl_cli.parallel import spread
from ptl_cli.progress import note_failures
from ptl_cli.reports.before_after import Shown, draw_before_after
from ptl_cli.results.files import write_file
from ptl_cli.text import one_line
from ptl_cli.workflows.distort.arrays import chosen_splits
from ptl_cli.workflows.distort.files import Copies
from ptl_cli.workflows.distort.folder_plan import FolderPlan
from ptl_cli.workflows.distort.request import Request
from ptl_cli.workflows.distort.source import note_plan, plan_files

_SHOWN_FILES, _SHOWN_OF_A_SET = 6, 8


def preview(request: Request, default: str | None = None) -> tuple[Path, int]:
    """Draw a preview and write nothing else. Returns its name and how many results it shows."""
    is_named = request.output is not None and is_image_name(request.output.name)
    plan = None if kind_of(request.source) == "set" else plan_files(request)
    inputs = [file_behind(request.source)]
    if plan and is_named and request.overwrite:
        inputs += [
            str(file) for number in range(len(plan.images)) for file in plan.task(number).reads
        ]
    default = default or f"{output_stem(request.source)}-preview.png"
    output = OutputFigure(request.output if is_named else None, request.overwrite, inputs, default)
    pairs = _from_files(plan) if plan else _from_set(request)
    title = f"{one_line(request.source)}, distorted"
    return output.draw(draw_before_after(pairs, title)), len(pairs)


def _from_set(request: Request) -> list[tuple[Shown, Shown]]:
    distortion, dataset = request.distortion, chosen_splits(load_dataset(request.source), request)
    name, (split, rows) = next(iter(find_origins(dataset, distortion).items()))
    poses, pairs = distortion.poses(len(rows), name), []
    for number in spread(len(rows), _SHOWN_OF_A_SET):
        original = Picture(split.pixels[rows[number]])
        pairs.append((Shown(original), Shown(distortion.of_pages([original], poses[number])[0])))
    return pairs


def _from_files(plan: FolderPlan) -> list[tuple[Shown, Shown]]:
    """Results from all over the folder. If some images have labels, only those are shown."""
    note_plan(plan)
    layout = plan.distorter.layout
    distorted = [n for n, name in enumerate(plan.images) if plan.rule.is_distorted(name)]
    numbers = [number for number in distorted if plan.images[number] in layout.labels] or distorted
    chosen = [numbers[place] for place in spread(len(numbers), _SHOWN_FILES)]
    pairs, failures = [], []
    for name, outputs, poses in map(plan.copies, chosen):
        count = min(len(poses), _SHOWN_FILES // len(chosen))
        try:
            pairs += _pairs(plan, Copies(name, outputs[-len(poses) :][:count], poses[:count]))
        except PtlError as error:
            failures.append(str(error))
    if not pairs:
        raise PtlError(f"none of the {len(chosen)} images could be used; {failures[0]}")
    note_failures(failures)
    return pairs


def _pairs(plan: FolderPlan, task: Copies) -> list[tuple[Shown, Shown]]:
    """The results are written and read back, so that the picture shows what a trainer would get."""
    distorter, layout = plan.distorter, plan.distorter.layout
    files, pages = layout.labels.get(task.name, []), distorter.read(layout.root / task.name)
    before, pairs = _shown(pages[0], distorter.source(task.name, pages), files), []
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        made = distorter.distort(task, lambda name, data: write_file(folder / name, data))
        index, formats = ImageIndex(folder, task.outputs), {}
        for name, parts in made.coco_parts.items():
            write_file(folder / name, layout.cocos[name].joined(parts))
            formats[name] = CocoFile(folder, name, read_document(folder / name) or {}, index).format
        for output, line in zip(task.outputs, made.copies, strict=True):
            written = [
                LabelFile(name, folder, formats.get(name, file.format))
                for name, file in zip(line["labels"], files, strict=True)
            ]
            picture = read_pages(folder / output)[0]
            image = SourceImage(output, folder / output, Size.of(picture.pixels))
            pairs.append((before, _shown(picture, image, written)))
    return pairs


def _shown(picture: Picture, image: SourceImage, files: list[LabelFile]) -> Shown:
    labels = [one for file in files for one in file.read(image).shown()]
    marks = [one for one in labels if isinstance(one, Mark)]
    masks = [one for one in labels if isinstance(one, Picture)]
    return Shown(picture, marks, masks, one_line(Path(image.name).name))
