"""Finding the image that a label file belongs to, from their names.

The stems must agree, and then the folders. Every step is a look-up, so the time stays linear even
when thousands of folders number their files alike.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import cache, cached_property
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import unquote

from ptl_cli.annotations.naming import (
    are_of_other_splits,
    distinctive_words,
    folder_of,
    grouped,
    is_distinctive,
    label_words,
    splits_in,
    stem_of,
    words,
)
from ptl_cli.images.formats import is_image_name

FolderKey = Callable[[str], tuple[str, ...]]
_MOST_NAMESAKES = 32  # with more, a stem is a frame number and says nothing without its folder


class Match(NamedTuple):
    images: list[str]  # more than one if the names leave it open
    is_plain: bool = False  # the folders differ only in words such as `images` and `labels`


class _Stems:
    """Images by some form of their stems."""

    def __init__(self, images: list[str], key: Callable[[str], Hashable]) -> None:
        self.by_place = grouped(images, lambda name: (folder_of(name), key(stem_of(name))))

    @cached_property
    def folders(self) -> dict[Hashable, list[tuple[str, Hashable]]]:
        return grouped(self.by_place, lambda place: place[1])


class Owners:
    def __init__(self, images: list[str]) -> None:
        self._images = images

    def finder(self, labels: list[str], are_masks: bool) -> Callable[[str], Match]:
        """A function that finds the image for each of `labels`, which are files of one kind."""
        without_roles = cache(self._without_roles(labels))
        folders_for = cache(self._folder_finder(without_roles))

        def are_related(first: str, second: str) -> bool:
            """Whether one folder's name says all that the other's does, as in gt and img/city."""
            own, other = set(without_roles(first)), set(without_roles(second))
            return (own <= other or other <= own) and not are_of_other_splits(first, second)

        def find(label: str) -> Match:
            folder = folder_of(label)
            for stems, key in self._keys(label, are_masks):
                for folders, is_plain in folders_for(folder):
                    places = (stems.by_place.get((one, key), ()) for one in folders)
                    if images := [image for place in places for image in place]:
                        return Match(_closest(label, images), is_plain)
            for stems, key in self._keys(label, are_masks):
                if len(namesakes := stems.folders.get(key, [])) <= _MOST_NAMESAKES:
                    related = (place for place in namesakes if are_related(folder, place[0]))
                    if images := [image for place in related for image in stems.by_place[place]]:
                        return Match(_closest(label, images))
            return Match([])

        return find

    def _keys(self, label: str, is_mask: bool) -> Iterator[tuple[_Stems, Hashable]]:
        """The stems that the label's image may have, from the likeliest on."""
        stem = stem_of(label)
        yield self._by_stem, _plain(stem)
        if is_image_name(stem):  # a.jpg.txt
            yield self._by_stem, _plain(stem_of(stem))
        if is_mask:
            yield self._by_core, _core(stem)
            cuts = (cut for cut in range(len(stem) - 1, 0, -1) if not stem[cut].isalnum())
            yield from ((self._by_stem, _plain(stem[:cut])) for cut in cuts)  # a_cat.png for a.jpg
            yield from ((self._by_stem, _plain(part)) for part in label.split("/")[-2::-1])

    def _without_roles(self, labels: list[str]) -> FolderKey:
        """A function that gives a folder's distinctive words, less those that name a role.

        A word that is in most folders of one side and in none of the other names their role, as
        in frames/clip7 and outlines/clip7, so it is passed over.
        """
        own, theirs = _word_shares(labels), self._word_shares
        roles = {word for word in own | theirs if abs(own[word] - theirs[word]) > 0.5}
        roles = {word for word in roles if not (own[word] and theirs[word]) and word.isalpha()}
        return lambda folder: tuple(one for one in distinctive_words(folder) if one not in roles)

    def _folder_finder(
        self, without_roles: FolderKey
    ) -> Callable[[str], list[tuple[list[str], bool]]]:
        """A function that lists the folders where a label's image may be, the best ones first."""
        tables = [(key, grouped(self._folders, key)) for key in (distinctive_words, without_roles)]

        def folders_for(folder: str) -> list[tuple[list[str], bool]]:
            ranked = [([folder], True)]
            for key, table in tables:
                alike = [one for one in table.get(key(folder), ()) if one != folder]
                alike = [one for one in alike if not are_of_other_splits(one, folder)]
                same_split = [one for one in alike if splits_in(one) == splits_in(folder)]
                ranked += [(some, key is distinctive_words) for some in (same_split, alike) if some]
            return ranked

        return folders_for

    @cached_property
    def _by_stem(self) -> _Stems:
        return _Stems(self._images, _plain)

    @cached_property
    def _by_core(self) -> _Stems:
        return _Stems(self._images, _core)

    @cached_property
    def _folders(self) -> list[str]:
        return list(dict.fromkeys(map(folder_of, self._images)))

    @cached_property
    def _word_shares(self) -> Counter[str]:
        return _word_shares(self._images)


def _word_shares(names: list[str]) -> Counter[str]:
    """For each word, the share of the files that have it in their folder's name."""
    shares: Counter[str] = Counter()
    for folder, count in Counter(map(folder_of, names)).items():
        shares.update(dict.fromkeys(distinctive_words(folder), count / len(names)))
    return shares


def _plain(stem: str) -> str:
    return unquote(stem).casefold()


def _core(stem: str) -> tuple[str, ...]:
    """What img_1, mask_1 and 1_label_2 have in common. The 2 tells an image's masks apart."""
    own = words(stem)
    leading = tuple(takewhile(lambda word: not label_words(word), own))
    return tuple(filter(is_distinctive, leading or own))


def _closest(label: str, images: list[str]) -> list[str]:
    """Of several images, those with the longest stem that is spelled out in the label's."""
    if len(images) == 1:
        return images
    by_length = grouped(images, lambda one: len(stem_of(one)) * (stem_of(one) in stem_of(label)))
    return by_length[max(by_length)]
