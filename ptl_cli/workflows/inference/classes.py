"""The names of a model's outputs, and which output each of a data set's labels stands for."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, Self

from ptl_cli.errors import InputError

_WORDNET_ID = re.compile(r"n\d{8}")
_OUTPUT_NUMBER = re.compile(r"[0-9]{1,9}")
_FIX = "give --classes FILE, with one name a line in the order of the outputs"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OutputNames:
    """A name for each of a model's outputs.

    They were either `trained` by `ptl train`, or `given` for somebody else's model. If they are
    `unknown`, the outputs' numbers stand in until some labelled data settles them.
    """

    names: tuple[str, ...]
    origin: Literal["trained", "given", "unknown"]

    @classmethod
    def unknown(cls, count: int) -> Self:
        return cls(tuple(map(str, range(count))), "unknown")

    @classmethod
    def read(cls, path: Path, count: int) -> Self:
        """Read a file with one name a line, for a model with `count` outputs."""
        try:
            lines = path.read_text(encoding="utf-8-sig").rstrip().splitlines()
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except UnicodeError:
            raise InputError(f"{path} is not text in UTF-8") from None
        # Folders' names are normalised alike, since macOS and Linux spell accents differently.
        names = tuple(unicodedata.normalize("NFC", line.strip()) for line in lines)
        if "" in names:
            raise InputError(f"{path}: line {names.index('') + 1} is empty; give one name a line")
        if len(names) != count:
            raise InputError(f"{path} has {len(names)} lines, but the model has {count} outputs")
        return cls(names, "given")

    def matched(
        self, labels: Collection[str], order: Sequence[str] | None, where: str, is_folder: bool
    ) -> tuple["OutputNames", dict[str, int]]:
        """Find the output that each label stands for, and name any outputs that had no name.

        Args:
            labels: the classes that some data has.
            order: for a set whose labels are numbers that stand for names, those names in order.
            where: what to call the data in an error.
            is_folder: whether the labels are the names of folders.
        """
        numbers = self._by_name(labels, where) or self._by_position(labels, order, where)
        if self.origin != "unknown":
            return self, numbers
        if is_folder and [numbers[label] for label in sorted(labels)] != sorted(numbers.values()):
            _log.info(
                "Taking the folders' names for output numbers. If the model was trained with "
                "10 before 2, as torchvision's ImageFolder sorts them, give --classes"
            )
        names = list(self.names)
        if all(map(_WORDNET_ID.fullmatch, labels)):
            names = list(imagenet_ids(len(names)) or names)
        for label, number in [*zip(order or (), range(len(names)), strict=False), *numbers.items()]:
            names[number] = label
        return OutputNames(tuple(names), "given"), numbers

    def _by_name(self, labels: Collection[str], where: str) -> dict[str, int] | None:
        numbers = {name: number for number, name in enumerate(self.names)}
        if missing := set(labels) - set(numbers):
            if self.origin == "trained":
                cause = f"the class {min(missing)} is in {where}, but not in the training images"
                raise InputError(cause)
            return None
        uses = Counter(self.names)
        if repeated := [label for label in labels if uses[label] > 1]:
            raise InputError(f"several of the model's outputs are named {repeated[0]}; {_FIX}")
        return {label: numbers[label] for label in labels}

    def _by_position(
        self, labels: Collection[str], order: Sequence[str] | None, where: str
    ) -> dict[str, int]:
        count, ids = len(self.names), imagenet_ids(len(self.names))
        if ids and set(labels) <= set(ids):
            return {label: ids.index(label) for label in labels}
        if all(map(_OUTPUT_NUMBER.fullmatch, labels)) and not order and self._may_be_numbered():
            return _as_output_numbers(labels, count, where)
        if self.origin == "given":
            missing = min(set(labels) - set(self.names))
            cause = f"the class {missing} is in {where}, but no output of the model has that name"
            raise InputError(f"{cause}; {_FIX}")
        ordered = list(order or sorted(labels))
        if len(ordered) != count:
            cause = f"{where} has {len(ordered)} classes, but the model has {count} outputs"
            raise InputError(f"{cause}; {_FIX}")
        return {label: ordered.index(label) for label in labels}

    def _may_be_numbered(self) -> bool:
        """Whether a label such as 7 can mean output 7, because no other output is named so."""
        named = enumerate(self.names)
        return all(int(name) == number for number, name in named if _OUTPUT_NUMBER.fullmatch(name))


def _as_output_numbers(labels: Collection[str], count: int, where: str) -> dict[str, int]:
    numbers = {label: int(label) for label in labels}
    if (highest := max(numbers.values())) >= count:
        cause = f"{where} has the class {highest}, but the model's outputs are 0 to {count - 1}"
        raise InputError(f"{cause}; {_FIX}")
    return numbers


def imagenet_ids(outputs: int) -> tuple[str, ...]:
    """Return the WordNet ids of an ImageNet model's outputs, or none if it cannot be one.

    TensorFlow's models have one more output, before the others.
    """
    if outputs not in (1000, 1001):
        return ()
    return ("background", *_timm_list("imagenet_synsets.txt"))[-outputs:]


def readable(name: str) -> str:
    """Put a WordNet id into words for people, as "tench" for n01440764. Other names stay."""
    return _wordnet_words().get(name, name) if _WORDNET_ID.fullmatch(name) else name


@cache
def _wordnet_words() -> dict[str, str]:
    lines = (line.partition("\t") for line in _timm_list("imagenet_synset_to_lemma.txt"))
    return {name: words.partition(",")[0] for name, _, words in lines}


def _timm_list(name: str) -> list[str]:
    """Read one of the lists that timm ships, without the seconds that importing timm takes."""
    package = find_spec("timm")
    assert package is not None
    file = Path(str(package.origin)).parent / "data" / "_info" / name
    return file.read_text(encoding="utf-8").splitlines()
