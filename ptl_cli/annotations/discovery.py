"""Working out a folder's `Layout`, or refusing it with the flag that would settle the doubt."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from shlex import quote

from ptl_cli.annotations import cityscapes, coco, descriptions, labelme, masks, unmovable, voc, yolo
from ptl_cli.annotations.index import ImageIndex
from ptl_cli.annotations.interface import Format, LabelFile, read_bytes
from ptl_cli.annotations.layout import Layout
from ptl_cli.annotations.lists import ListReader, is_in_image_sets
from ptl_cli.annotations.mask_search import MaskSearch
from ptl_cli.annotations.naming import folder_of, grouped, sample_of, suffix_of
from ptl_cli.annotations.options import LabelOptions, pattern_for, selected
from ptl_cli.annotations.owners import Owners
from ptl_cli.errors import InputError
from ptl_cli.images.formats import is_image_name

_UNKNOWN = "is neither a photo nor a label that ptl can move"
_SHOWS_LABELS = "only shows the labels"
_SAMPLE = 16  # files of a folder that decide what the others with their suffix are
_CLASS_LIST = re.compile(
    r"(.*/)?((classes|labels|label_?map|class_names|label_colou?rs|label_list)\.txt"
    r"|(class_dict|_classes)\.csv|(notes|classes)\.json|.*\.(names|labels|pbtxt))",
    re.IGNORECASE,
)
_PREVIEW = re.compile(r"(visuali[sz]ations?|previews?|overlays?|(^|[-_/])vi[sz])(/|\.\w+$)", re.I)


def without_labels(root: Path, names: Iterable[str], options: LabelOptions) -> Layout:
    """Take every image for a photo."""
    names = list(names)
    ignored = selected(names, options.ignore, root, "--ignore")
    files = grouped((name for name in names if name not in ignored), is_image_name)
    return Layout(root, files.get(True, []), left_out={_UNKNOWN: files.get(False, [])})


def find_layout(
    root: Path,
    names: Iterable[str],
    options: LabelOptions,
    masks_outside: Mapping[str, Path] | None = None,
) -> Layout:
    """Sort the files of `root`, given by their `names`, into images and labels.

    `masks_outside` has the names of masks that are not in `root`, each with the folder it is in.
    """
    names, outside = list(names), masks_outside or {}
    layout = _sort_files(root, names, options, outside, may_have_previews=True)
    if layout.left_out[_SHOWS_LABELS] and not layout.labels:  # then they were photos after all
        return _sort_files(root, names, options, outside, may_have_previews=False)
    return layout


def _sort_files(
    root: Path,
    names: list[str],
    options: LabelOptions,
    masks_outside: Mapping[str, Path],
    may_have_previews: bool,
) -> Layout:
    """Separate the masks from the photos, and then give the other files their places."""
    layout, search = without_labels(root, names, options), MaskSearch(root)
    candidates = layout.images + list(filter(masks.is_array_name, layout.left_out[_UNKNOWN]))
    declared = selected(candidates, options.masks, root, "--masks")
    photos = selected(candidates, options.photos, root, "--photos")
    if both := declared & photos:
        raise InputError(f"both --masks and --photos select {root / min(both)}")
    undeclared = [name for name in candidates if name not in declared and name not in photos]
    previews = _previews(undeclared) if may_have_previews else set()
    undeclared = [name for name in undeclared if name not in previews]
    mask_groups = [*search.guess(undeclared, sorted(photos)), sorted(declared), list(masks_outside)]
    taken = previews.union(*mask_groups)
    layout.images = [name for name in layout.images if name not in taken]
    layout.left_out[_SHOWS_LABELS] = sorted(previews)
    search.refuse_unnamed_masks([name for name in undeclared if name not in taken], layout.images)

    files = _Unclaimed(layout)
    files.take_masks(mask_groups, options, masks_outside)
    files.take_voc_labelme_and_cityscapes()
    yolo_files = files.claim(".txt", yolo.recognises, yolo.are_meant_as_labels)
    files.take_cocos()
    files.take_lists(has_labels=bool(yolo_files or layout.labels))
    if yolo_files or layout.labels or layout.lists:
        files.take_descriptions()
    files.take_yolo(yolo_files, yolo.Dialect(options.yolo_task, options.kpt_shape))
    files.finish()
    return layout


def _previews(images: list[str]) -> set[str]:
    """Pictures of a set's labels, such as those in LabelMe's SegmentationClassVisualization."""
    split = grouped(images, lambda name: bool(_PREVIEW.search(name)))
    owners = Owners(split.get(False, [])).of(split.get(True, []), loosely=True)
    return set(filter(owners.get, owners))


class _Unclaimed:
    """The files that have no place in the layout yet. Each `take_` method places some of them."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._root = layout, layout.root
        self._names = dict.fromkeys(layout.left_out[_UNKNOWN])  # a set that keeps its order
        self._owners, self._index = Owners(layout.images), ImageIndex(layout.root, layout.images)
        self._named_after_images: set[str] = set()
        self._strays: list[str] = []  # labels whose images were not found

    def claim(
        self,
        ending: str,
        recognises: Callable[[Path], bool],
        recognises_sample: Callable[[list[Path]], bool] | None = None,
        loosely: bool = False,
    ) -> dict[str, list[str]]:
        """Claim the files of a format that has one for each image, and return their images.

        Files that are named after images are judged a folder at a time, from a sample. A damaged
        one then fails its image, and is not left out as if it were something else.
        """
        names = [name for name in self._ending_in(ending) if not is_in_image_sets(name)]
        owners = self._owners.of(names, loosely)
        self._named_after_images.update(named := list(filter(owners.get, names)))
        claimed = [name for name in names if not owners[name] and recognises(self._root / name)]
        for some in grouped(named, folder_of).values():
            sample = self._sample(some)
            if recognises_sample(sample) if recognises_sample else any(map(recognises, sample)):
                claimed += some
        for name in claimed:
            del self._names[name]
        return {name: owners[name] for name in claimed}

    def take_masks(
        self, groups: list[list[str]], options: LabelOptions, outside: Mapping[str, Path]
    ) -> None:
        mask_format = masks.format_for(options.mask_fill, options.fill_mode)
        for names in groups:
            for name, images in self._owners.of(names, loosely=True).items():
                self._add(name, images, mask_format, outside.get(name))
        if lossy := next((one for names in groups for one in names if masks.is_lossy(one)), None):
            note = f"Masks such as {lossy} keep their names but get PNG data"
            self._layout.notes.append(f"{note}, which changes no value")

    def take_voc_labelme_and_cityscapes(self) -> None:
        """Where a file's own name leaves a doubt, the name that it states for its image decides."""
        for suffix, module in ((".xml", voc), (".json", labelme)):
            claimed = self.claim(suffix, module.recognises)
            for name in sorted(claimed, key=lambda name: not claimed[name]):  # namesakes go first
                images, path = claimed[name], self._root / name
                if len(images) != 1 and (stated := module.stated_image(path)):
                    (place,) = self._index.locate([stated], name)
                    if place and (place.image in images or place.image not in self._layout.labels):
                        images = [place.image]
                if not images and module is labelme and labelme.holds_image(path):
                    advice = f"save it there, or leave the file out with --ignore {quote(name)}"
                    raise InputError(f"{path} has no image file beside it; {advice}")
                self._add(name, images, module.FORMAT)
        claimed = self.claim("_polygons.json", cityscapes.recognises, loosely=True)
        for name, images in claimed.items():
            self._add(name, images, cityscapes.FORMAT)

    def take_cocos(self) -> None:
        for name in self._ending_in(".json"):
            if document := coco.read_document(self._root / name):
                file = coco.CocoFile(self._root, name, document, self._index)
                for image in file.images:
                    self._add(name, [image], file.format)
                if file.images:
                    self._layout.cocos[name] = file
                else:
                    self._add(name, [], file.format)
        coco.check_splits_agree(self._layout.cocos.values())

    def take_lists(self, has_labels: bool) -> None:
        reader = ListReader(self._root, self._layout.images, self._index)
        for name in self._ending_in(".txt", ".csv"):
            if name in self._named_after_images or unmovable.holds_labels(self._root, name):
                continue
            try:  # labels.txt may list classes, whose names may also be the stems of images
                found = reader.read(name, by_stem=not _CLASS_LIST.fullmatch(name))
            except InputError:
                if has_labels:
                    raise
                continue  # an ordinary folder needs no list
            # Several numbers in a row could be places, which a plain copy would leave unmoved.
            if found and found.numbers_per_line <= (1 if suffix_of(name) == ".csv" else 3):
                self._layout.lists[name] = found
                del self._names[name]
                if found.lost_lines:
                    note = f"Leaving out of {name}: lines of no image here ({found.lost_lines:,})"
                    self._layout.notes.append(note)

    def take_descriptions(self) -> None:
        layout, root = self._layout, self._root
        for name in list(self._names):
            if _CLASS_LIST.fullmatch(name) and not unmovable.holds_labels(root, name):
                layout.carried[name] = read_bytes(root / name)
            elif suffix_of(name) == ".data":
                layout.carried[name] = descriptions.relocated_darknet_data(root, name)
            elif suffix_of(name) in (".yaml", ".yml") and (
                description := descriptions.read_description(root, name)
            ):
                layout.descriptions[name], layout.carried[name] = description, description.relocated
                layout.notes += description.notes
            if name in layout.carried:
                del self._names[name]

    def take_yolo(self, files: dict[str, list[str]], given: yolo.Dialect) -> None:
        """Each file is read as the flags say, or else as the data.yaml of its image does."""
        images = {name: found[0] for name, found in files.items() if found}
        self._strays += [name for name in files if name not in images]
        stated = {} if given != yolo.Dialect() else self._layout.dialects(list(images.values()))
        for dialect, names in grouped(images, lambda name: stated.get(images[name], given)).items():
            inferred = yolo.inferred(dialect, self._sample(names, 4 * _SAMPLE))
            if inferred.task != dialect.task:
                self._layout.notes.append(
                    "The YOLO lines have four corners, and keep four as oriented boxes; "
                    "if they are polygons, give --yolo-task segment"
                )
            own_format = yolo.format_for(inferred)
            for name in names:
                self._add(name, files[name], own_format)

    def finish(self) -> None:
        """Refuse the job if labels would be lost. Otherwise, list what is left out."""
        kinds = grouped(self._names, _folder_and_suffix).values()
        sample = [name for names in kinds for name in sample_of(names, _SAMPLE)]
        for name, images in self._owners.of(sample, loosely=True).items():
            if unmovable.holds_labels(self._root, name, is_named_after_image=bool(images)):
                cause = f"{self._root / name} holds labels that ptl cannot move"
                advice = f"leave it out with --ignore {self._pattern(name, self._names)}"
                raise InputError(f"{cause}; {unmovable.ADVICE}, or {advice}")
        self._check_strays()
        self._layout.left_out |= {_UNKNOWN: list(self._names), "labels no image here": self._strays}

    def _check_strays(self) -> None:
        """Labels of no image are harmless, unless they are meant for a folder that has none."""
        layout = self._layout
        pairs = [(image, file.name) for image, own in layout.labels.items() for file in own]
        in_use = {_folder_and_suffix(label) for _, label in pairs} if self._strays else set()
        lost = (name for name in self._strays if _folder_and_suffix(name) not in in_use)
        for suffix, names in grouped(lost, suffix_of).items():
            labelled = {folder_of(image) for image, label in pairs if suffix_of(label) == suffix}
            if set(map(folder_of, layout.images)) - labelled:
                name, pattern = names[0], self._pattern(names[0], names)
                advice = f"name them after their images, or give --ignore {pattern}"
                advice += f", or --photos {pattern} if they are photos" * is_image_name(name)
                raise InputError(f"labels such as {self._root / name} match no image; {advice}")

    def _add(
        self, name: str, images: list[str], own_format: Format, folder: Path | None = None
    ) -> None:
        self._names.pop(name, None)
        if len(images) > 1:
            doubt = f"{self._root / name} could label {images[0]} or {images[1]}"
            raise InputError(f"{doubt}; rename one of those, or leave it out with --ignore")
        if images:
            file = LabelFile(name, folder or self._root, own_format)
            self._layout.labels.setdefault(images[0], []).append(file)
        else:
            self._strays.append(name)

    def _pattern(self, name: str, unwanted: Iterable[str]) -> str:
        """A value for --ignore that selects `name` and its like, but no file of the layout."""
        is_alone = sum(suffix_of(other) == suffix_of(name) for other in unwanted) == 1
        return quote(name) if is_alone else pattern_for(name, self._layout.names())

    def _ending_in(self, *endings: str) -> list[str]:
        return [name for name in self._names if name.lower().endswith(endings)]

    def _sample(self, names: list[str], most: int = _SAMPLE) -> list[Path]:
        return [self._root / name for name in sample_of(names, most)]


def _folder_and_suffix(name: str) -> tuple[str, str]:
    return folder_of(name), suffix_of(name)
