"""From a request to a plan: which files there are, what each one is, and which are distorted."""

import logging
from dataclasses import replace
from pathlib import Path

from ptl_cli.annotations import masks
from ptl_cli.annotations.discovery import find_layout, without_labels
from ptl_cli.annotations.layout import Layout
from ptl_cli.annotations.nearby import check_labels_outside, layout_of_image
from ptl_cli.annotations.options import name_inside
from ptl_cli.annotations.splits import images_of_splits
from ptl_cli.errors import InputError
from ptl_cli.images.formats import is_image_name
from ptl_cli.inputs.collection import Collection, load_pages, open_collection
from ptl_cli.inputs.walk import note_left_out, walk
from ptl_cli.workflows.distort.copy_rule import CopyRule
from ptl_cli.workflows.distort.files import Distorter
from ptl_cli.workflows.distort.folder_plan import FolderPlan
from ptl_cli.workflows.distort.label_checks import check_formats, check_frames
from ptl_cli.workflows.distort.request import Request

_MANY_BYTES = 2**25  # of files, which repay loading the compiled warp
_log = logging.getLogger(__name__)


def plan_files(request: Request) -> FolderPlan:
    found = open_collection(request.source, request.output)
    layout = _layout(found, request)
    _check(layout, request)
    distorter = Distorter(layout, request.distortion, request.min_visible, request.label_frame)
    if found.kind == "member":
        pages = load_pages(request.source)
        distorter = replace(distorter, read=lambda _: pages)
    val_is_test = found.is_named_folder
    splits = ["val" if val_is_test and name == "test" else name for name in request.splits]
    plan = FolderPlan(distorter, _copy_rule(layout, request, splits), val_is_test)
    distorted = list(filter(plan.rule.is_distorted, layout.labels))
    if request.label_frame is None:
        check_frames(layout, distorted)
    check_formats(layout, distorted, request.label_frame)
    if found.kind == "folder" and plan.file_sizes.sum() * plan.rule.count >= _MANY_BYTES:
        plan.distorter = replace(distorter, compiled=True)
    return plan


def note_plan(plan: FolderPlan) -> None:
    """Say which labels were found and which files are left out."""
    layout, rule = plan.distorter.layout, plan.rule
    for reason, names in layout.left_out.items():
        note_left_out(names, reason)
    if counts := layout.counts():
        found = "; ".join(f"{title}: {count:,}" for title, count in counts.items())
        doubt = "; if those masks are photos, give --photos or --no-labels"
        _log.info("Labels move with the images (%s)%s", found, doubt * (masks.TITLE in counts))
    for note in layout.notes:
        _log.info("%s", note)
    for coco in layout.cocos.values():
        if omissions := coco.omissions():
            _log.info("Leaving out of %s: %s", coco.path, omissions)
    if rule.chosen is not None:
        chosen, others = len(rule.chosen), len(layout.images) - len(rule.chosen)
        _log.info("Images to distort: %s; to copy as they are: %s", f"{chosen:,}", f"{others:,}")


def _layout(found: Collection, request: Request) -> Layout:
    names, options = [*found.images, *found.others], request.label_options
    if found.kind == "member":
        return Layout(found.root, found.images)
    if found.kind == "file":
        is_alone = not request.labels
        return Layout(found.root, names) if is_alone else layout_of_image(Path(found.name), options)
    if not request.labels or found.is_named_folder:
        return without_labels(found.root, names, options)
    outside = [one for one in options.masks if _is_outside(one, found.root)]
    options = replace(options, masks=tuple(one for one in options.masks if one not in outside))
    return find_layout(found.root, names, options, _masks_outside(outside, found.root, request))


def _check(layout: Layout, request: Request) -> None:
    if not layout.images:
        raise InputError(f"{layout.root}: no images are left after --masks and --ignore")
    if request.labels and not layout.labels and Path(request.source).exists():
        check_labels_outside(Path(request.source), layout)
    others = [title for title in layout.counts() if title != masks.TITLE]
    if others and request.distortion.fill_mode == "reflect":
        cause = f"--fill reflect would repeat objects, which the {others[0]} would not label again"
        raise InputError(f"{cause}; use --fill crop, edge or a colour")


def _copy_rule(layout: Layout, request: Request, splits: list[str]) -> CopyRule:
    chosen = frozenset(images_of_splits(layout, splits)) if splits else None
    rule = CopyRule(request.distortion.copies, request.keep_originals, chosen)
    for coco in layout.cocos.values():
        if any(map(rule.is_distorted, coco.images)):
            coco.ids_per_image = rule.count + rule.keep_originals
    return rule.without_clashes(layout.images)


def _is_outside(given: str, root: Path) -> bool:
    return name_inside(given, root) is None and Path(given).is_dir()


def _masks_outside(folders: list[str], root: Path, request: Request) -> dict[str, Path]:
    """The masks in folders outside the input. In the output, each folder keeps its name."""
    found: dict[str, Path] = {}
    for given in folders:
        folder = Path(given).resolve()
        if root.resolve().is_relative_to(folder):
            raise InputError(f"--masks {given} holds the images too; name the masks' own folder")
        is_taken = (root / folder.name).exists()
        if is_taken or any(name.startswith(f"{folder.name}/") for name in found):
            raise InputError(f"--masks {given}: the output would have two folders of that name")
        files = walk(folder, request.output)
        names = [one for one in files if is_image_name(one) or masks.is_array_name(one)]
        if not names:
            raise InputError(f"--masks {given}: no images in this folder")
        found |= {f"{folder.name}/{name}": folder.parent for name in names}
    return found
