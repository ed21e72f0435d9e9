"""A few of a job's results beside their originals. The job's own code makes them."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ptl_cli.annotations import masks, yolo
from ptl_cli.annotations.layout import Layout, find_layout
from ptl_cli.annotations.naming import label_name
from ptl_cli.batch import note_failures, spread
from ptl_cli.datasets.distorting.record import recorded_originals
from ptl_cli.datasets.sources import is_array_set, load_dataset, output_stem
from ptl_cli.distortion.sets import find_origins
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.images.formats import is_image_name
from ptl_cli.images.picture import Picture
from ptl_cli.images.read import read_pages
from ptl_cli.images.write import write_pages
from ptl_cli.outputs import check_file, free_name
from ptl_cli.reports.before_after import Shown, draw_before_after
from ptl_cli.workflows.distort.files import Distorter
from ptl_cli.workflows.distort.folders import fill_folder
from ptl_cli.workflows.distort.request import Request
from ptl_cli.workflows.distort.source import note_layout, plan_files

_SHOWN_FILES, _SHOWN_OF_A_SET = 6, 8


def preview(request: Request) -> tuple[Path, int]:
    """Its name, and how many results it shows. Nothing else is written."""
    path, source = request.output, Path(request.source)
    if path is None or not is_image_name(path.name):
        path = free_name(f"{output_stem(request.source)}-preview", ".png")
    check_file(path, request.overwrite, [source])
    if source.is_dir() and path.exists() and path.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{path} is in the input, which is never replaced; choose another name")
    pairs = _from_set(request) if is_array_set(request.source) else _from_files(request, path)
    write_pages(path, [draw_before_after(pairs, f"{request.source}, distorted")])
    return path, len(pairs)


def _from_set(request: Request) -> list[tuple[Shown, Shown]]:
    distortion = request.distortion
    name, (split, rows) = next(iter(find_origins(load_dataset(request.source), distortion).items()))
    poses, pairs = distortion.poses(len(rows), name), []
    for number in spread(len(rows), _SHOWN_OF_A_SET):
        original = Picture(split.pixels[rows[number]])
        pairs.append((Shown(original), Shown(distortion.of_pages([original], poses[number])[0])))
    return pairs


def _from_files(request: Request, path: Path) -> list[tuple[Shown, Shown]]:
    plan = plan_files(request, request.output)
    before, layout = plan.distorter, plan.distorter.layout
    note_layout(layout, request)
    if path.exists():
        check_file(path, True, [before.root / one for one in layout.own_labels(plan.images[0])])
    labelled = [n for n, name in enumerate(plan.images) if _has_labels(layout, name)]
    numbers = np.array(labelled or range(len(plan.images)))
    with TemporaryDirectory() as name:
        folder = Path(name)
        result = fill_folder(plan, numbers[spread(len(numbers), _SHOWN_FILES)], folder)
        note_failures(list(result.failures.values()))
        made = list(recorded_originals(folder).items())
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
    return Shown(picture, marks, own_masks, Path(name).name)
