"""What there is to distort in a folder, or beside one image, with notes on what is left out."""

import logging
from dataclasses import replace
from pathlib import Path

from ptl_cli.annotations.layout import Layout, find_layout, without_labels
from ptl_cli.annotations.nearby import layout_of_image, note_labels_outside
from ptl_cli.datasets.distorting.record import RECORD
from ptl_cli.datasets.listing import note_left_out, skipping_outputs
from ptl_cli.datasets.named import imagenette_folder
from ptl_cli.datasets.sources import is_folder, is_member, load_pages, output_stem
from ptl_cli.errors import InputError
from ptl_cli.images.find import walk
from ptl_cli.images.formats import is_image_name
from ptl_cli.workflows.distort.files import Distorter
from ptl_cli.workflows.distort.folder_plan import FolderPlan
from ptl_cli.workflows.distort.request import Request

_MANY_BYTES = 2**25  # of files, which repay loading the compiled warp
_log = logging.getLogger(__name__)


def plan_files(request: Request, output: Path | None) -> FolderPlan:
    source, path = request.source, Path(request.source)
    settings = request.distortion, request.min_visible, request.mask_fill
    if is_folder(source):
        root = path if path.exists() else imagenette_folder()
        distorter = Distorter(root, _folder_layout(root, output, request), *settings)
        plan = FolderPlan(distorter, val_is_test=root != path)
        if plan.file_sizes.sum() * request.distortion.copies >= _MANY_BYTES:
            plan.distorter = replace(distorter, compiled=True)
        return plan
    if is_member(source):
        pages, layout = load_pages(source), Layout([f"{output_stem(source)}.png"])
        return FolderPlan(Distorter(Path(), layout, *settings, read=lambda _: pages))
    if not path.exists():
        raise InputError(f"{source}: no such image, folder or data set")
    layout = layout_of_image(path) if request.labels else Layout([path.name])
    return FolderPlan(Distorter(path.parent, layout, *settings))


def note_layout(layout: Layout, request: Request) -> None:
    note_left_out(layout.left_out, "is neither a photo nor a label that ptl can move")
    doubt = "; if those masks are photos, give --no-labels"
    if any(map(is_image_name, layout.left_out)):
        _log.info("The images among those look like masks of no image%s", doubt)
    if layout.has_labels:
        masks = sum(map(len, layout.masks.values()))
        counts = {"YOLO files": len(layout.texts), "COCO files": len(layout.cocos), "masks": masks}
        found = "; ".join(f"{kind}: {count:,}" for kind, count in counts.items() if count)
        _log.info("Labels move with the images (%s)%s", found, doubt * bool(masks))
    elif request.labels and Path(request.source).exists():
        note_labels_outside(Path(request.source))
    for coco in layout.cocos.values():
        if omissions := coco.omissions():
            _log.info("Leaving out of %s: %s", coco.path, "; ".join(omissions))


def _folder_layout(root: Path, output: Path | None, request: Request) -> Layout:
    if output and _holds_inputs(output, root):
        raise InputError(f"{output} holds some of the input; write to a folder of its own")
    names, copies = walk(root, skipping_outputs(output)), request.distortion.copies
    layout = find_layout(root, names, copies) if request.labels else without_labels(names)
    if not layout.images:
        raise InputError(f"{root}: no images in this folder")
    return layout


def _holds_inputs(output: Path, root: Path) -> bool:
    is_inside = output.is_dir() and output.resolve().is_relative_to(root.resolve())
    return is_inside and not (output / RECORD).exists() and any(walk(output, lambda _: False))
