"""What there is to distort in a folder, or beside one image, with notes on what is left out."""

import logging
from dataclasses import replace
from pathlib import Path

from ptl_cli.annotations.layout import Layout, find_layout
from ptl_cli.annotations.nearby import layout_of_image, note_labels_outside
from ptl_cli.images.formats import is_image_name
from ptl_cli.inputs.collection import load_pages, open_collection
from ptl_cli.inputs.walk import note_left_out
from ptl_cli.workflows.distort.files import Distorter
from ptl_cli.workflows.distort.folder_plan import FolderPlan
from ptl_cli.workflows.distort.request import Request

_MANY_BYTES = 2**25  # of files, which repay loading the compiled warp
_log = logging.getLogger(__name__)


def plan_files(request: Request) -> FolderPlan:
    found, copies = open_collection(request.source, request.output), request.distortion.copies
    if not request.labels or found.kind == "member":
        layout = Layout(found.images, left_out=found.others)
    elif found.kind == "file":
        layout = layout_of_image(Path(request.source))
    else:
        layout = find_layout(found.root, [*found.images, *found.others], copies)
    settings = request.distortion, request.min_visible, request.mask_fill
    distorter = Distorter(found.root, layout, *settings)
    if found.kind == "member":
        pages = load_pages(request.source)
        distorter = replace(distorter, read=lambda _: pages)
    plan = FolderPlan(distorter, val_is_test=found.is_named_folder)
    if found.kind == "folder" and plan.file_sizes.sum() * copies >= _MANY_BYTES:
        plan.distorter = replace(distorter, compiled=True)
    return plan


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
