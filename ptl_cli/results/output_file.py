"""A result that is one file, perhaps with companions that are named after it."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ptl_cli.errors import InputError, PtlError
from ptl_cli.results import files
from ptl_cli.results.files import Name
from ptl_cli.results.journal import Journal, JournalEntry

LOOSE_JOURNAL = ".ptl-outputs"  # beside images that are in no folder of results
# Companions are files that are named after a result, such as its labels. The result may not get the
# name that was planned, so they are given as functions of the name that it does get.
CompanionNames = Callable[[Path], Iterable[Path]]
CompanionContents = Callable[[Path], Mapping[Path, bytes]]


class OutputFile:
    """The name of a result, which is checked before the work and only taken after it.

    Args:
        given: the name that the user gave, if any.
        inputs: every file that the job reads. None of them is ever replaced.
        default: the name to use if none is given. If it is taken, it gets a number.
        companions: gives the other names that the result's format has, from its own.
    """

    def __init__(
        self,
        given: Path | None,
        overwrite: bool,
        inputs: Iterable[Name] = (),
        default: str = "",
        companions: CompanionNames = lambda _: (),
    ) -> None:
        self._given, self._companions = given, companions
        self._wanted = given or Path(default)
        self._replaces = overwrite and given is not None
        self.path = given or self._free_name()
        existing = list(filter(os.path.lexists, (self.path, *self._companions(self.path))))
        files.refuse_inputs(existing, inputs)
        for path in existing:
            if path.is_dir():
                raise InputError(f"{path} is a folder; give --output the name of a file")
            if not overwrite:
                raise files.already_exists(path)
        files.check_writable(self.path.parent)

    def write(self, data: bytes, companions: CompanionContents = lambda _: {}) -> Path:
        with self.writing(companions) as aside:
            aside.write_bytes(data)
        return self.path

    @contextmanager
    def writing(self, companions: CompanionContents = lambda _: {}) -> Iterator[Path]:
        """Give a name to write to. If it was written and all goes well, it becomes `self.path`.

        Another program may take the name during the work. The result then gets the next free one,
        which is an error if the user had asked for that very name.
        """
        with files.name_aside(self.path.parent) as aside:
            yield aside
            if not aside.exists():
                return
            self._take_name(aside)
            self._write_companions(companions(self.path))
        if self._given not in (None, self.path):
            cause = f"{self._given} appeared while ptl was working, so it stays"
            raise PtlError(f"{cause}; the result is in {self.path}")

    def _take_name(self, aside: Path) -> None:
        if self._replaces:
            aside.replace(self.path)
        while aside.exists():
            with suppress(FileExistsError):
                if self._is_free(self.path):
                    files.move_to_new_name(aside, self.path)
                    return
            self.path = self._free_name()

    def _write_companions(self, contents: Mapping[Path, bytes]) -> None:
        for path, data in contents.items():
            with files.name_aside(path.parent) as aside:
                aside.write_bytes(data)
                (os.replace if self._replaces else files.move_to_new_name)(aside, path)

    def _free_name(self) -> Path:
        names = files.numbered_names(self._wanted.with_suffix(""), self._wanted.suffix)
        return next(filter(self._is_free, names))

    def _is_free(self, path: Path) -> bool:
        return not any(map(os.path.lexists, (path, *self._companions(path))))


class OutputImage(OutputFile):
    """An image that is noted in a journal beside it, so that it is not read back as an input.

    Its companions are labels, whose names the user did not give. So even `--overwrite` replaces
    them only if the journal shows that they are ours, and removes those of the earlier image.

    Args:
        made_from: the files or folders that the image shows. It is None for a figure, such as a
            report, which is never an input.
    """

    def __init__(
        self,
        given: Path | None,
        overwrite: bool,
        inputs: Iterable[Name] = (),
        default: str = "",
        companions: CompanionNames = lambda _: (),
        made_from: Iterable[Name] | None = None,
    ) -> None:
        self._made_from = made_from
        if earlier := list(filter(os.path.lexists, _labels_of(given))) if given else []:
            inputs = list(inputs)
            files.refuse_inputs(earlier, inputs)
        super().__init__(given, overwrite, inputs, default, companions)
        self._check_labels()

    def _is_free(self, path: Path) -> bool:
        has_old_labels = path != self._given and any(map(os.path.lexists, _labels_of(path)))
        return super()._is_free(path) and not has_old_labels

    def _check_labels(self) -> dict[Path, int | None]:
        """Refuse labels that are not ours to replace, and return the earlier image's."""
        earlier = _labels_of(self.path)
        for path in filter(os.path.lexists, (*self._companions(self.path), *earlier)):
            if path not in earlier:
                raise files.not_ours(path)
            if files.is_changed(path, earlier[path]):
                raise files.changed_since(path)
        return earlier

    def _take_name(self, aside: Path) -> None:
        self._checksum = files.checksum(aside)
        if self._replaces or (self._given and not os.path.lexists(self.path)):
            for label in self._check_labels():
                label.unlink(missing_ok=True)
        super()._take_name(aside)

    def _write_companions(self, contents: Mapping[Path, bytes]) -> None:
        folder, sources = self.path.parent, None
        if self._made_from is not None:
            sources = [relative_name(one, folder) for one in self._made_from if os.path.exists(one)]
        written: dict[str, int | None] = {self.path.name: self._checksum}
        written |= {path.name: zlib.crc32(data) for path, data in contents.items()}
        with suppress(PermissionError):  # in a shared folder, the journal may be another user's
            Journal(folder / LOOSE_JOURNAL).append([JournalEntry(self.path.name, written, sources)])
        super()._write_companions(contents)


def loose_outputs(folder: Path, about: str | None = None) -> dict[str, JournalEntry]:
    """Return the images that `OutputImage` wrote in `folder`. Their details name their sources."""
    with suppress(OSError):
        return {entry.key: entry for _, entry in Journal(folder / LOOSE_JOURNAL).scan(about)}
    return {}


def _labels_of(image: Path) -> dict[Path, int | None]:
    """Return the checksums of the label files that were last written with an image of this name."""
    entry = loose_outputs(image.parent, image.name).get(image.name)
    named = entry.files.items() if entry else ()
    return {image.parent / name: value for name, value in named if name != image.name}


def is_unchanged_output(path: Path) -> bool:
    entry = loose_outputs(path.parent, path.name).get(path.name)
    return entry is not None and not files.is_changed(path, entry.files[path.name])


def relative_name(path: Name, folder: Name) -> str:
    """Name `path` as seen from `folder`, in a way that holds from any working directory.

    Links to folders are followed. A link to a file keeps its own name.
    """
    above, name = (path, "") if os.path.isdir(path) else os.path.split(path)
    real = os.path.join(os.path.realpath(above), name)
    try:
        return os.path.relpath(real, os.path.realpath(folder)).replace(os.sep, "/")
    except ValueError:  # they are on different drives
        return real
