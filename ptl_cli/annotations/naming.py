"""What the names of a set's files say. They are relative, with slashes."""

import posixpath
import re
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple
from unicodedata import normalize

from ptl_cli.datasets.dataset import split_named

_WORD = re.compile(r"train|test|val(?:id(?:ation)?)?|[^\W\d_]+|\d+")
FOR_DEPTH = "depths?|disparity"
_SURE = "mask|label|annot|truth|trimap|panoptic|pixelmap"
_UNSURE = f"segs?|anns?|manual|parts|instances?|{FOR_DEPTH}"
SURELY_FOR_LABELS = re.compile(rf".*({_SURE}).*|gt(fine)?")
_FOR_LABELS = re.compile(rf"{SURELY_FOR_LABELS.pattern}|gtcoarse|segm.*|{_UNSURE}")
MAY_BE_FOR_LABELS = re.compile(f"{_SURE}|gt|{_UNSURE}")  # anywhere in a name: a quick first test
_FOR_EITHER = re.compile(r".*(image|img|photo).*|rgb|sat|dir|ground|ing|png|jpe?g|tiff?")


class Core(NamedTuple):
    """A name without the words that say what kind of file it is."""

    folder: tuple[str, ...]
    stem: tuple[str, ...]


def core_of(name: str) -> Core:
    """The same for images/train/img_1.jpg, train_masks/mask_1.png and gt/train/1_label_2.png."""
    own = words(stem_of(name).removesuffix("_L"))  # as in CamVid
    # What follows a label's word tells one image's several masks apart.
    leading = tuple(takewhile(lambda word: not _FOR_LABELS.fullmatch(word), own))
    stem = tuple(word for word in _telling(leading or own) if split_named(word) is None)
    return Core(folder_core(posixpath.dirname(name)), stem)


@lru_cache(maxsize=1024)
def folder_core(folder: str) -> tuple[str, ...]:
    return _telling(words(folder))


@lru_cache(maxsize=1024)
def label_words(text: str) -> tuple[str, ...]:
    return tuple(filter(_FOR_LABELS.fullmatch, words(text)))


def words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.lower().replace("8bit", "")))


def of_other_splits(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """Whether the words of two names both name splits, and not the same ones."""
    own, other = (set(map(split_named, name)) - {None} for name in (first, second))
    return bool(own and other) and own != other


def stem_of(name: str) -> str:
    """macOS and Linux spell accents differently."""
    return normalize("NFC", name.rpartition("/")[2].rpartition(".")[0])


def copy_names(name: str, copies: int) -> list[str]:
    """The suffix stays and every copy is numbered, so no two inputs can share an output."""
    stem, suffix = posixpath.splitext(name)
    return [own + suffix for own in copy_stems(stem, copies)]


def copy_stems(stem: str, copies: int) -> list[str]:
    return [stem] if copies == 1 else [f"{stem}-{copy + 1}" for copy in range(copies)]


def label_name(label: str, image: str, output: str) -> str:
    """Renamed as its image was: as a.jpg becomes a-2.jpg, a_mask.png becomes a-2_mask.png."""
    old, new, own = map(stem_of, (image, output, label))
    if old == new:
        return label
    if whole := re.search(rf"(?<![^\W_]){re.escape(old)}(?![^\W_])", own):
        renamed = own[: whole.start()] + new + own[whole.end() :]
    else:
        renamed = own + new.removeprefix(old) if new.startswith(old) else f"{new}_{own}"
    return posixpath.join(posixpath.dirname(label), renamed + posixpath.splitext(label)[1])


def _telling(own: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(
        one for one in own if not _FOR_LABELS.fullmatch(one) and not _FOR_EITHER.fullmatch(one)
    )
