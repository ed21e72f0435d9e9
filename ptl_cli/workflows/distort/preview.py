"""A few of a job's results beside their originals. The job's own code makes them."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ptl_cli.annotations import masks, yolo
from ptl_cli.annotations.layout import Layout, find_layout
from ptl_cli.annotations.naming import label_name
from ptl_cli.distortion.sets import find_origins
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
from ptl_cli.results.records import distorted_lines
from ptl_cli.text import one_line
from ptl_cli.workflows.distort.files import Distorter
from ptl_cli.workflows.distort.folder_plan import FolderPlan
from ptl_cli.workflows.distort.folders import distort_folder
from ptl_cli.workflows.distort.request import Request
from ptl_cli.workflows.distort.source import plan_files

_SHOWN_FILES, _SHOWN_OF_A_SET = 6, 8


def preview(request: Request, default: str | None = None) -> tuple[Path, int]:
    """Its name, and how many results it shows. Nothing else is written."""
    is_named = request.output is not None and is_image_name(request.output.name)
    plan = None if kind_of(request.source) == "set" else plan_files(request)
    inputs = [file_behind(request.source)]
    if plan and is_named and request.overwrite:
        inputs += [
            str(file) for number in range(len(plan.images)) for file in plan.task(number).reads
        ]
    default = default or f"{output_stem(request.source)}-preview.png"
    output = OutputFigure(request.output if is_named else None, request.overwrite, inputs, default)
    pairs = _from_files(request, plan) if plan else _from_set(request)
    title = f"{one_line(request.source)}, distorted"
    return output.draw(draw_before_after(pairs, title)), len(pairs)


def _from_set(request: Request) -> list[tuple[Shown, Shown]]:
    distortion = request.distortion
    name, (split, rows) = next(iter(find_origins(load_dataset(request.source), distortion).items()))
    poses, pairs = distortion.poses(len(rows), name), []
    for number in spread(len(rows), _SHOWN_OF_A_SET):
        original = Picture(split.pixels[rows[number]])
        pairs.append((Shown(original), Shown(distortion.of_pages([original], poses[number])[0])))
    return pairs


def _from_files(request: Request, plan: FolderPlan) -> list[tuple[Shown, Shown]]:
    before, layout = plan.distorter, plan.distorter.layout
    labelled = [n for n, name in enumerate(plan.images) if _has_labels(layout, name)]
    numbers = np.array(labelled or range(len(plan.images)))
    with TemporaryDirectory() as name:
        folder = Path(name)
        shown = numbers[spread(len(numbers), _SHOWN_FILES)].tolist()
        result = distort_folder(replace(request, output=folder), plan, only=shown)
        note_failures(list(result.failures.values()))
        made = [(output, file) for file, output, _ in distorted_lines(folder)]
        chosen = [made[number] for number in spread(len(made), _SHOWN_FILES)]
        after = replace(before, root=folder, layout=_written(folder, layout, made), read=read_pages)
        return [(_shown(before, file), _shown(after, output)) for output, file in chosen]


def _written(folder: Path, layout: Layout, made: list[tuple[str, str]]) -> Layout:
    """The labels as the job wrote them, so that the picture shows what a trainer would read."""
    outputs = [output for output, _ in made]
    written = find_layout(
        folder, [*outputs, *filter(lambda one: (folder / one).exists(), layout.cocos)]
    )
    for output, file in made:
        written.masks[output] = [
            label_name(one, file, output) for one in layout.masks.get(file, [])
        ]
        if (
            file in layout.texts
            and (folder / (text := label_name(layout.texts[file], file, output))).exists()
        ):
            written.texts[output] = text
    return replace(written, keypoints=layout.keypoints)


def _has_labels(layout: Layout, name: str) -> bool:
    return bool(layout.own_labels(name) or layout.cocos_of(name))


def _shown(files: Distorter, name: str) -> Shown:
    root, layout = files.root, files.layout
    picture = files.read(root / name)[0]
    size = Size.of(picture.pixels)
    marks = [mark for one in layout.cocos_of(name) for mark in layout.cocos[one].marks(name)]
    if text := layout.texts.get(name):
        marks += [line.mark for line in yolo.read_labels(root / text, size, layout.keypoints) or []]
    own_masks = [masks.read_mask(root / mask, size)[0] for mask in layout.masks.get(name, [])]
    return Shown(picture, marks, own_masks, one_line(Path(name).name))
