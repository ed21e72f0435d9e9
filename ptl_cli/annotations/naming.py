"""What the names of a set's files say. Names are relative to the set, with slashes."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import TypeVar
from unicodedata import normalize

from ptl_cli.datasets.dataset import split_named
from ptl_cli.parallel import spread

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

_WORD = re.compile(r"train(?:ing)?|test(?:ing)?|val(?:id(?:ation)?)?|[^\W\d_]+|\d+")
DEPTH_WORD = re.compile("depths?|disparity")
_SURE = "mask|label|annot|truth|trimap|panoptic|pixelmap"
_UNSURE = f"segs?|anns?|manual|parts|instances?|{DEPTH_WORD.pattern}"
SURE_LABEL_WORD = re.compile(rf".*({_SURE}).*|gt(fine)?")  # which is rarely anything else
_LABEL_WORD = re.compile(rf"{SURE_LABEL_WORD.pattern}|gtcoarse|segm.*|{_UNSURE}")
MAY_HAVE_LABEL_WORD = re.compile(f"{_SURE}|gt|{_UNSURE}")  # a quick test of a whole name
_NEUTRAL_WORD = re.compile(
    r".*(image|img|photo).*|rgb|sat|dir|ground|(input|target)s?|png|jpe?g|tiff?|txt|xml|json|npy"
)


def words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.lower().replace("8bit", "")))


@lru_cache(maxsize=4096)
def label_words(text: str) -> tuple[str, ...]:
    """The words in a name that suggest labels, such as `masks` or `gt`."""
    return tuple(filter(_LABEL_WORD.fullmatch, words(text)))


@lru_cache(maxsize=4096)
def is_distinctive(word: str) -> bool:
    """Whether a word tells images apart, as `cat` and `7` do, but `images` and `train` do not."""
    return not (_LABEL_WORD.fullmatch(word) or _NEUTRAL_WORD.fullmatch(word) or split_named(word))


def distinctive_words(text: str) -> tuple[str, ...]:
    return tuple(filter(is_distinctive, words(text)))


@lru_cache(maxsize=4096)
def splits_in(text: str) -> frozenset[str]:
    """The splits that the words of a name stand for."""
    return frozenset(filter(None, map(split_named, words(text))))


def are_of_other_splits(first: str, second: str) -> bool:
    """Whether two names both mention splits, and not the same ones."""
    own, other = splits_in(first), splits_in(second)
    return bool(own and other) and own != other


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def stem_of(name: str) -> str:
    """The file's name without its suffix. macOS and Linux spell accents differently."""
    return normalize("NFC", name.rpartition("/")[2].rpartition(".")[0])


def last_word(name: str) -> str:
    """The word that is appended to a stem, with its separator: `_road` in a_road.png."""
    return "".join(re.findall(r"[-_. ][^\W\d_]+$", stem_of(name)))


def suffix_of(name: str) -> str:
    return name[name.rfind(".") :].lower()


def label_name(label: str, image: str, output: str) -> str:
    """Rename a label as its image was renamed: for a-2.jpg, a_mask.png becomes a-2_mask.png."""
    old, new, own = map(stem_of, (image, output, label))
    if old == new:
        return label
    folders = folder_of(label).split("/")
    if old in folders and old not in folder_of(image).split("/"):  # a folder for each image
        folders[folders.index(old)] = new
        return posixpath.join(*folders, posixpath.basename(label))
    if whole := re.search(rf"(?<![^\W_]){re.escape(old)}(?![^\W_])", own):
        renamed = own[: whole.start()] + new + own[whole.end() :]
    else:
        renamed = own + new.removeprefix(old) if new.startswith(old) else f"{new}_{own}"
    return posixpath.join(folder_of(label), renamed + posixpath.splitext(label)[1])


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def sample_of(items: Sequence[Item], most: int) -> list[Item]:
    """At most that many items, evenly from the first to the last."""
    return [items[number] for number in spread(len(items), most)]
