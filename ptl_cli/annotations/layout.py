"""A set's layout: which of its files are images, which are their labels, and which describe it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ptl_cli.annotations import yolo
from ptl_cli.annotations.coco import CocoFile
from ptl_cli.annotations.descriptions import Description, dialect_from_outside
from ptl_cli.annotations.interface import LabelFile
from ptl_cli.annotations.lists import ImageList
from ptl_cli.annotations.naming import folder_of, grouped, label_name


@dataclass
class Layout:
    """Every name is relative to `root`, with slashes, and is also the file's name in the output."""

    root: Path
    images: list[str]
    labels: dict[str, list[LabelFile]] = field(default_factory=dict)  # by image, COCO files too
    cocos: dict[str, CocoFile] = field(default_factory=dict)
    lists: dict[str, ImageList] = field(default_factory=dict)
    descriptions: dict[str, Description] = field(default_factory=dict)
    carried: dict[str, bytes] = field(default_factory=dict)  # data.yaml, classes.txt and such
    left_out: dict[str, list[str]] = field(default_factory=dict)  # by the reason, for a note
    notes: list[str] = field(default_factory=list)  # what else the user should know

    def own_labels(self, image: str) -> list[LabelFile]:
        """The label files that belong to this image alone."""
        return [file for file in self.labels.get(image, ()) if file.name not in self.cocos]

    def output_name(self, file: LabelFile, image: str, output: str) -> str:
        """The name of a label file for one output of its image."""
        return file.name if file.name in self.cocos else label_name(file.name, image, output)

    def whole_set_files(
        self, outputs: Mapping[str, Sequence[str]], coco_parts: Mapping[str, Iterable[str]]
    ) -> Iterator[tuple[str, bytes]]:
        """Yield the name and the content of each file that belongs to no one image.

        Args:
            outputs: the outputs of each image that did not fail.
            coco_parts: for each COCO file, what `Labels.moved` returned for those outputs.
        """
        yield from self.carried.items()
        is_for_yolo = yolo.TITLE in self.counts()
        for name, images in self.lists.items():
            yield name, images.rewritten(outputs, self.own_labels, is_for_yolo)
        for name, parts in coco_parts.items():
            yield name, self.cocos[name].joined(parts)

    def counts(self) -> dict[str, int]:
        """How many label files there are of each format."""
        titles = {file.name: file.format.title for own in self.labels.values() for file in own}
        return {title: len(names) for title, names in grouped(titles, titles.__getitem__).items()}

    def names(self) -> list[str]:
        """Every file that the job uses."""
        labels = (file.name for own in self.labels.values() for file in own)
        return [*self.images, *labels, *self.lists, *self.carried]

    def dialects(self, images: list[str]) -> dict[str, yolo.Dialect]:
        """What the set's data.yaml files say about the YOLO lines of these images."""
        stated = {one.dialect for one in self.descriptions.values()}
        if images and not stated:
            stated = {dialect_from_outside(self.root, images[0])}
        dialects = dict.fromkeys(images, stated.pop()) if len(stated) == 1 else {}
        # A set may have one data.yaml for its boxes, and another that adds its keypoints.
        for one in self.descriptions.values():
            if one.dialect != yolo.Dialect():
                places = [place for own in one.splits.values() for place in own]
                dialects |= dict.fromkeys(self.images_at(places), one.dialect)
        return dialects

    def images_at(self, places: list[str]) -> list[str]:
        """The images in some folders and lists, as a split of data.yaml names them."""
        starts = tuple("" if place == "." else f"{place}/" for place in places)
        folders = (folder for folder in self._by_folder if f"{folder}/".startswith(starts))
        listed = (self.lists[place].images for place in places if place in self.lists)
        return [
            image
            for some in (*map(self._by_folder.__getitem__, folders), *listed)
            for image in some
        ]

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        return grouped(self.images, folder_of)
