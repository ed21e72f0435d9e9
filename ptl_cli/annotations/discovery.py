"""Working out a folder's `Layout`, or refusing it with the flag that would settle the doubt."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import combinations
from pathlib import Path
from shlex import quote
from types import ModuleType

from ptl_cli.annotations import cityscapes, coco, descriptions, labelme, masks, voc, yolo
from ptl_cli.annotations.index import ImageIndex
from ptl_cli.annotations.interface import Format, LabelFile, read_bytes
from ptl_cli.annotations.layout import Layout
from ptl_cli.annotations.lists import ListReader, is_in_image_sets
from ptl_cli.annotations.mask_search import MaskSearch
from ptl_cli.annotations.naming import (
    are_of_other_splits,
    folder_of,
    grouped,
    label_words,
    sample_of,
    suffix_of,
)
from ptl_cli.annotations.options import LabelOptions, selected
from ptl_cli.annotations.owners import Owners
from ptl_cli.annotations.unmovable import holds_places
from ptl_cli.errors import InputError
from ptl_cli.images.formats import is_image_name

UNKNOWN = "is neither a photo nor a label that ptl can move"
_OF_NO_IMAGE, _PREVIEW = "labels no image here", "only shows the labels"
_SAMPLE = 16  # files of a folder that decide what the others with their suffix are
_DIALECT_SAMPLE = 64
_CLASS_LIST = re.compile(
    r"(.*/)?((classes|labels|label_?map|class_names|label_colou?rs|label_list)\.txt"
    r"|(class_dict|_classes)\.csv|(notes|classes)\.json|.*\.(names|labels|pbtxt))",
    re.IGNORECASE,
)
_SHOWS_LABELS = re.compile(
    r"(visuali[sz]ations?|previews?|overlays?|(^|[-_/])vi[sz])(/|\.\w+$)", re.I
)


def find_layout(
    root: Path,
    names: Iterable[str],
    options: LabelOptions,
    masks_outside: Mapping[str, Path] | None = None,
) -> Layout:
    """Sort the files of `root`, given by their `names`, into images and labels.

    `masks_outside` has the names of masks that are not in `root`, each with the folder it is in.
    """
    return _Discovery(root, list(names), options, masks_outside or {}).run()


def without_labels(root: Path, names: Iterable[str], options: LabelOptions) -> Layout:
    """Take every image for a photo."""
    names = list(names)
    ignored = selected(names, options.ignore, root, "--ignore")
    files = grouped((name for name in names if name not in ignored), is_image_name)
    return Layout(root, files.get(True, []), left_out={UNKNOWN: files.get(False, [])})


class _Discovery:
    """Each step claims some of the files that the earlier ones have left."""

    def __init__(
        self, root: Path, names: list[str], options: LabelOptions, outside: Mapping[str, Path]
    ) -> None:
        self._root, self._options, self._outside = root, options, outside
        self._layout = without_labels(root, names, options)
        self._unclaimed = dict.fromkeys(self._layout.left_out[UNKNOWN])  # a set that keeps order
        self._named_after_images: set[str] = set()
        self._strays: list[str] = []  # labels whose images were not found

    def run(self) -> Layout:
        self._take_masks()
        self._take_own_files(".xml", voc)
        self._take_own_files(".json", labelme)
        self._take_cityscapes()
        texts = self._claim_texts()
        self._take_cocos()
        self._take_lists(has_labels=bool(texts or self._layout.labels))
        if texts or self._layout.labels or self._layout.lists:
            self._take_descriptions()
        self._take_yolo(texts)
        self._refuse_unmovable()
        self._check_strays()
        self._layout.left_out[UNKNOWN] = list(self._unclaimed)
        return self._layout

    def _take_masks(self) -> None:
        layout, options, search = self._layout, self._options, MaskSearch(self._root)
        candidates = layout.images + list(filter(masks.is_array_name, self._unclaimed))
        declared = selected(candidates, options.masks, self._root, "--masks")
        photos = selected(candidates, options.photos, self._root, "--photos")
        if both := declared & photos:
            raise InputError(f"both --masks and --photos select {self._root / min(both)}")
        undeclared = [name for name in candidates if name not in declared and name not in photos]
        previews = self._previews(undeclared)
        undeclared = [name for name in undeclared if name not in previews]
        groups = search.guess(undeclared, sorted(photos))
        groups += filter(None, (sorted(declared), list(self._outside)))
        taken = previews.union(*groups)
        layout.images = [name for name in layout.images if name not in taken]
        layout.left_out[_PREVIEW] = sorted(previews)
        search.refuse_unnamed_masks([one for one in undeclared if one not in taken], layout.images)
        mask_format = masks.format_for(options.mask_fill, options.fill_mode)
        for names in groups:
            find = self._owners.finder(names, are_masks=True)
            for name in names:
                self._add(name, find(name).images, mask_format)
        if lossy := next(
            (name for names in groups for name in names if masks.is_lossy(name)), None
        ):
            layout.notes.append(
                f"Masks such as {lossy} keep their names but get PNG data, which changes no value"
            )

    def _previews(self, names: list[str]) -> set[str]:
        """Pictures of the labels, such as those in LabelMe's SegmentationClassVisualization."""
        previews = set(filter(_SHOWS_LABELS.search, names))
        others = [name for name in names if name not in previews] if previews else []
        has_masks = self._options.masks or any(map(label_words, set(map(folder_of, others))))
        has_other_labels = {".xml", ".json", ".txt"} & set(map(suffix_of, self._unclaimed))
        if not (others and (has_masks or has_other_labels)):
            return set()
        find = Owners(others).finder(sorted(previews), are_masks=True)
        return {name for name in previews if find(name).images}

    def _named_files(self, suffix: str) -> list[dict[str, list[str]]]:
        """The files with this suffix that are named after images, with those images, by folder."""
        names = [name for name in self._unclaimed if suffix_of(name) == suffix]
        if not (names := [name for name in names if not is_in_image_sets(name)]):
            return []
        find = self._owners.finder(names, are_masks=False)
        owners = {name: images for name in names if (images := find(name).images)}
        self._named_after_images.update(owners)
        return [{name: owners[name] for name in own} for own in grouped(owners, folder_of).values()]

    def _take_own_files(self, suffix: str, module: ModuleType) -> None:
        """Take the files of a format that also states its image's name, which settles doubts."""
        matched: dict[str, list[str]] = {}
        for owners in self._named_files(suffix):
            if any(map(module.recognises, self._sample(owners))):
                matched |= owners
        for name in self._unclaimed:
            is_unmatched = suffix_of(name) == suffix and name not in self._named_after_images
            if is_unmatched and module.recognises(self._root / name):
                matched[name] = []
        for name, images in matched.items():
            if len(images) != 1 and (stated := module.stated_image(self._root / name)):
                (place,) = self._index.locate([stated], name)
                if place and (place.image in images or place.image not in self._layout.labels):
                    images = [place.image]
            if not images and module is labelme and labelme.holds_image(self._root / name):
                advice = f"save it there, or leave the file out with --ignore {quote(name)}"
                raise InputError(f"{self._root / name} has no image file beside it; {advice}")
            self._add(name, images, module.FORMAT)

    def _claim_texts(self) -> dict[str, list[str]]:
        """Claim the YOLO files, but not captions, and return the images of each."""
        texts: dict[str, list[str]] = {}
        for owners in self._named_files(".txt"):
            is_for_labels = "labels" in next(iter(owners)).lower().split("/")
            verdicts = {True} if is_for_labels else set(map(yolo.recognises, self._sample(owners)))
            for name, images in owners.items() if True in verdicts else ():
                if verdicts == {True} or yolo.recognises(self._root / name):
                    texts[name] = images
                    del self._unclaimed[name]
        return texts

    def _take_cityscapes(self) -> None:
        """These files are named as the masks beside them are."""
        names = [name for name in self._unclaimed if name.endswith("_polygons.json")]
        if names and cityscapes.recognises(self._root / names[0]):
            find = self._owners.finder(names, are_masks=True)
            for name in names:
                self._add(name, find(name).images, cityscapes.FORMAT)

    def _take_cocos(self) -> None:
        layout = self._layout
        names = [name for name in self._unclaimed if suffix_of(name) == ".json"]
        for is_named, some in grouped(names, self._named_after_images.__contains__).items():
            # A file for each image is more often its metadata, which is not worth reading.
            if is_named and not any(map(coco.read_document, self._sample(some))):
                continue
            for name in some:
                if document := coco.read_document(self._root / name):
                    self._add_coco(coco.CocoFile(self._root, name, document, self._index))
        for image, files in layout.labels.items() if len(layout.cocos) > 1 else ():
            shared = (layout.cocos[file.name] for file in files if file.name in layout.cocos)
            for first, second in combinations(shared, 2):
                _check_agreement(first, second, image)

    def _add_coco(self, file: coco.CocoFile) -> None:
        del self._unclaimed[file.name]
        if not file.images:
            self._strays.append(file.name)
            return
        self._layout.cocos[file.name] = file
        for image in file.images:
            own = self._layout.labels.setdefault(image, [])
            own.append(LabelFile(file.name, self._root, file.format))

    def _take_lists(self, has_labels: bool) -> None:
        layout = self._layout
        reader = ListReader(self._root, layout.images, self._index)
        names = [name for name in self._unclaimed if suffix_of(name) in (".txt", ".csv")]
        for name in names:
            if name in self._named_after_images or holds_places(self._root / name):
                continue
            try:  # labels.txt may list classes, whose names may also be the stems of images
                found = reader.read(name, by_stem=not _CLASS_LIST.fullmatch(name))
            except InputError:
                if has_labels:
                    raise
                continue  # an ordinary folder needs no list
            # Several numbers in a row could be places, which a plain copy would leave unmoved.
            if found and found.numbers_per_line <= (1 if suffix_of(name) == ".csv" else 3):
                layout.lists[name] = found
                del self._unclaimed[name]
                if missing := found.lost_lines:
                    layout.notes.append(
                        f"Leaving out of {name}: lines of no image here ({missing:,})"
                    )

    def _take_descriptions(self) -> None:
        layout = self._layout
        for name in list(self._unclaimed):
            if _CLASS_LIST.fullmatch(name) and not holds_places(self._root / name):
                layout.carried[name] = read_bytes(self._root / name)
            elif suffix_of(name) == ".data":
                layout.carried[name] = descriptions.relocated_darknet_data(self._root, name)
            elif suffix_of(name) in (".yaml", ".yml") and (
                description := descriptions.read_description(self._root, name)
            ):
                layout.descriptions[name] = description
                layout.carried[name] = description.relocated
                layout.notes += description.notes
            if name in layout.carried:
                del self._unclaimed[name]

    def _take_yolo(self, texts: dict[str, list[str]]) -> None:
        """Each file is read in the dialect of the data.yaml whose splits have its image."""
        if not texts:
            return
        described: dict[str, yolo.Dialect] = {}
        for one in sorted(self._layout.descriptions.values(), key=_is_specific):
            places = [place for own in one.splits.values() for place in own]
            described |= dict.fromkeys(self._layout.images_at(places), one.dialect)
        stated = {one.dialect for one in self._layout.descriptions.values()}
        if not stated:
            stated = {descriptions.dialect_from_outside(self._root, next(iter(texts.values()))[0])}
        elsewhere = stated.pop() if len(stated) == 1 else yolo.Dialect()
        if (
            given := yolo.Dialect(self._options.yolo_task, self._options.kpt_shape)
        ) != yolo.Dialect():
            described, elsewhere = {}, given
        by_dialect = grouped(texts, lambda name: described.get(texts[name][0], elsewhere))
        for dialect, names in by_dialect.items():
            inferred = yolo.inferred(dialect, self._sample(names, _DIALECT_SAMPLE))
            if inferred.task != dialect.task:
                self._layout.notes.append(
                    "The YOLO lines have four corners, and keep four as oriented boxes; "
                    "if they are polygons, give --yolo-task segment"
                )
            own_format = yolo.format_for(inferred)
            for name in names:
                self._add(name, texts[name], own_format)

    def _add(self, name: str, images: list[str], own_format: Format) -> None:
        self._unclaimed.pop(name, None)
        if len(images) > 1:
            doubt = f"{self._root / name} could label {images[0]} or {images[1]}"
            raise InputError(f"{doubt}; rename one of those, or leave it out with --ignore")
        if not images:
            self._strays.append(name)
            return
        file = LabelFile(name, self._outside.get(name, self._root), own_format)
        self._layout.labels.setdefault(images[0], []).append(file)

    def _refuse_unmovable(self) -> None:
        kinds = grouped(self._unclaimed, lambda name: (folder_of(name), suffix_of(name)))
        for (_, suffix), names in kinds.items():
            for name in sample_of(names, _SAMPLE):
                if suffix == ".txt" and label_words(name) and yolo.has_rows(self._root / name):
                    self._strays += names
                    break
                if holds_places(self._root / name, name in self._named_after_images, name):
                    pattern = quote(name if len(names) == 1 else f"*{suffix}")
                    formats = "export YOLO, COCO, Pascal VOC, LabelMe or masks"
                    raise InputError(
                        f"{self._root / name} holds labels that ptl cannot move; {formats}, "
                        f"or leave it out with --ignore {pattern}"
                    )

    def _check_strays(self) -> None:
        """Labels of no image are harmless, unless they are meant for a folder that has none."""
        layout = self._layout
        layout.left_out[_OF_NO_IMAGE] = self._strays
        for name in self._strays:
            self._unclaimed.pop(name, None)
        if not self._strays:
            return
        labelled = [(image, file.name) for image, own in layout.labels.items() for file in own]
        kinds_in_use = {(folder_of(name), suffix_of(name)) for _, name in labelled}
        lost = [one for one in self._strays if (folder_of(one), suffix_of(one)) not in kinds_in_use]
        folders = set(map(folder_of, layout.images))
        for suffix, (first, *others) in grouped(lost, suffix_of).items():
            if folders - {
                folder_of(image) for image, name in labelled if suffix_of(name) == suffix
            }:
                is_own_folder = folder_of(first) not in folders | {""} and suffix != ".json"
                pattern = quote(folder_of(first) if others and is_own_folder else first)
                advice = f"name them after their images, or give --ignore {pattern}"
                advice += f", or --photos {pattern} if they are photos" * is_image_name(first)
                raise InputError(f"labels such as {self._root / first} match no image; {advice}")

    def _sample(self, names: Iterable[str], most: int = _SAMPLE) -> list[Path]:
        return [self._root / name for name in sample_of(list(names), most)]

    @cached_property
    def _owners(self) -> Owners:
        return Owners(self._layout.images)

    @cached_property
    def _index(self) -> ImageIndex:
        return ImageIndex(self._root, self._layout.images)


def _check_agreement(first: coco.CocoFile, second: coco.CocoFile, image: str) -> None:
    """Splits often number their images alike, so one whose own are missing takes another's."""
    if are_of_other_splits(first.name, second.name):
        own, theirs = first.boxes_of(image), second.boxes_of(image)
        if own and theirs and own.isdisjoint(theirs):
            doubt = f"{first.path} and {second.path} give {image} other boxes, for other splits"
            raise InputError(f"{doubt}; add the missing images, or leave a file out with --ignore")


def _is_specific(description: descriptions.Description) -> bool:
    """A set may have one data.yaml for its boxes and another for its keypoints, which says more."""
    return description.dialect != yolo.Dialect()
