"""Which reference each input is laid on."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from posixpath import splitext

from ptl_cli.datasets.dataset import Dataset
from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture
from ptl_cli.inputs.collection import Item, load_pages, open_collection
from ptl_cli.rectification.reference.prepared import Prepared, counted_pixels


@dataclass(frozen=True)
class Reference:
    """The pages of one reference that an input may be laid on."""

    pictures: list[Picture]
    prepared: list[Prepared]
    numbers: list[int]  # from 1
    is_pdf: bool


class References:
    """One image is prepared once, for all inputs. A folder pairs by name, and a set by number."""

    def __init__(self, name: str, page: int | None, mask: Path | None) -> None:
        self._collection, self._page = open_collection(name), page
        self._counted = None if mask is None else counted_pixels(load_pages(str(mask))[0].pixels)
        is_one = self._collection.kind in ("file", "member")
        self._only = self._prepared(name, load_pages(name)) if is_one else None
        self._by_stem = defaultdict(list)
        # The pages of one input are worked one after another, and share their reference.
        self._of_file = lru_cache(2)(lambda file: self._prepared(file, load_pages(file)))
        for image in () if is_one else self._collection.images:
            self._by_stem[splitext(image)[0]].append(image)

    def of(self, item: Item) -> Reference:
        if self._only:
            return self._only
        if dataset := self._collection.dataset:
            return self._prepared(dataset.name, [_original(dataset, item)])
        if len(files := self.namesakes(item)) != 1:
            wanted = f"{self._collection.name} needs one image named {splitext(item.place)[0]}"
            raise InputError(f"{wanted}, but has {' and '.join(files) or 'nothing'}")
        return self._of_file(files[0])

    def namesakes(self, item: Item) -> list[str]:
        """Return the files in a folder of references that are named like the item."""
        names = self._by_stem.get(splitext(item.place)[0], [])
        names = [item.place] if item.place in names else names
        return [str(self._collection.root / name) for name in names]

    def _prepared(self, name: str, pages: list[Picture]) -> Reference:
        if self._page is not None and self._page > len(pages):
            raise InputError(f"{name} has no page {self._page}, only {len(pages)}")
        numbers = [self._page] if self._page else list(range(1, len(pages) + 1))
        chosen = [pages[number - 1] for number in numbers]
        prepared = [Prepared(picture.pixels, self._counted) for picture in chosen]
        return Reference(chosen, prepared, numbers, name.lower().endswith(".pdf"))


def _original(references: Dataset, item: Item) -> Picture:
    if item.member is None:
        raise InputError(
            f"{references.name} is a data set, so it can only be the reference for another"
        )
    dataset, name, number = item.member
    ours, theirs = dataset.splits[name], references.splits.get(name)
    if theirs is not None and len(ours) != len(theirs):  # copies were made, or failures left out
        originals = ours.sources if theirs.sources is None else None
        number = -1 if originals is None else int(originals[number])
    if theirs is None or not 0 <= number < len(theirs):
        raise InputError(f"{references.name} has no {name} image that pairs with this one")
    return Picture(theirs.pixels[number])
