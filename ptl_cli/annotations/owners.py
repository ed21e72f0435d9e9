"""Finding the image that a label file belongs to, from their names.

The stems must agree, and then the folders. Every step is a look-up, so the time stays linear even
when thousands of folders number their files alike.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cache, cached_property
from itertools import takewhile
from urllib.parse import unquote

from ptl_cli.annotations import naming
from ptl_cli.annotations.naming import distinctive_words, folder_of, grouped, splits_in, stem_of
from ptl_cli.images.formats import is_image_name

Index = dict[Hashable, list[str]]  # images by a form of their stem, with and without their folder
_MOST_NAMESAKES = 32  # with more, a stem is a frame number and says nothing without its folder


class Owners:
    def __init__(self, images: list[str]) -> None:
        self._images = images

    def of(self, labels: list[str], loosely: bool = False) -> dict[str, list[str]]:
        """The image of each label: none, one, or several if the names leave it open.

        A label has its image's stem. `loosely` also allows the names that masks have, such as
        mask_1.png for img_1.jpg, and a_cat.png or a/cat.png for a.jpg.
        """
        if not labels:
            return {}
        roles = _role_words(labels, self._images)
        subject_of = cache(lambda one: tuple(w for w in distinctive_words(one) if w not in roles))
        folders_about = grouped(dict.fromkeys(map(folder_of, self._images)), subject_of)

        def candidates(label: str) -> Iterator[list[str]]:
            subject = subject_of(folder_of(label))
            folders = folders_about.get(subject, [])
            for index, stem in self._stems(label, loosely):
                yield [image for folder in folders for image in index.get((folder, stem), [])]
            # Otherwise one folder may say more than the other, as masks/car does beside images.
            for index, stem in self._stems(label, loosely):
                if len(namesakes := index.get((None, stem), [])) <= _MOST_NAMESAKES:
                    subjects = {one: set(subject_of(folder_of(one))) for one in namesakes}
                    own = set(subject)
                    yield [one for one, other in subjects.items() if own <= other or other <= own]

        return {
            label: next(filter(None, (_closest(label, some) for some in candidates(label))), [])
            for label in labels
        }

    def _stems(self, label: str, loosely: bool) -> Iterator[tuple[Index, Hashable]]:
        """The stems that the label's image may have, from the likeliest on."""
        stem = stem_of(label)
        yield self._by_stem, _folded(stem)
        if is_image_name(stem):  # a.jpg.txt
            yield self._by_stem, _folded(stem_of(stem))
        if loosely:
            yield self._by_core, _core(stem)
            starts = [stem[:cut] for cut in range(len(stem) - 1, 0, -1) if not stem[cut].isalnum()]
            yield from ((self._by_stem, _folded(one)) for one in starts + label.split("/")[-2::-1])

    @cached_property
    def _by_stem(self) -> Index:
        return _index({image: _folded(stem_of(image)) for image in self._images})

    @cached_property
    def _by_core(self) -> Index:
        return _index({image: _core(stem_of(image)) for image in self._images})


def _index(stems: dict[str, Hashable]) -> Index:
    anywhere: Index = grouped(stems, lambda image: (None, stems[image]))
    return anywhere | grouped(stems, lambda image: (folder_of(image), stems[image]))


def _role_words(labels: list[str], images: list[str]) -> set[str]:
    """The words that only say what a folder is for, as in frames/clip7 and outlines/clip7.

    Such a word is in the folders of most files on one side, and of none on the other.
    """
    sides = [Counter[str](), Counter[str]()]
    for shares, names in zip(sides, (labels, images), strict=True):
        for folder, count in Counter(map(folder_of, names)).items():
            shares.update(dict.fromkeys(distinctive_words(folder), count / len(names)))
    one_sided = sides[0].keys() ^ sides[1].keys()
    return {word for word in one_sided if word.isalpha() and sides[0][word] + sides[1][word] > 0.5}


def _folded(stem: str) -> str:
    return unquote(stem).casefold()


def _core(stem: str) -> tuple[str, ...]:
    """What img_1, mask_1 and 1_label_2 have in common. The 2 tells an image's masks apart."""
    own = naming.words(stem)
    leading = tuple(takewhile(lambda word: not naming.label_words(word), own))
    return tuple(filter(naming.is_distinctive, leading or own))


def _closest(label: str, images: list[str]) -> list[str]:
    """The images whose names are most like the label's. Those of another split never are."""
    own = folder_of(label)
    images = [image for image in images if not naming.are_of_other_splits(folder_of(image), own)]
    if len(images) < 2:
        return images

    def likeness(image: str) -> tuple[int, ...]:
        folder, stem = folder_of(image), stem_of(image)
        has_same_words = distinctive_words(folder) == distinctive_words(own)
        spelled_out = len(stem) if stem in stem_of(label) else 0
        return folder == own, has_same_words, splits_in(folder) == splits_in(own), spelled_out

    ranked = grouped(images, likeness)
    return ranked[max(ranked)]
