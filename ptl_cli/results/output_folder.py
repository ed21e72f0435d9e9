"""A result that is a folder of files with fixed names: a run, an evaluation or a comparison."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ptl_cli.errors import InputError, PtlError
from ptl_cli.results import files
from ptl_cli.results.files import Name
from ptl_cli.results.locks import locked


class FolderFormat(NamedTuple):
    record: str  # the JSON file by which such a folder is known
    keys: tuple[str, ...]  # that every version of the record has
    others: tuple[str, ...]  # every other file that the folder may have

    @property
    def names(self) -> tuple[str, ...]:
        return *self.others, self.record

    def describes(self, folder: Path) -> bool:
        """Whether `ptl` wrote this kind of result in `folder`. Other tools use such names too."""
        try:
            record = json.loads((folder / self.record).read_bytes())
        except (OSError, ValueError):
            return False
        return isinstance(record, dict) and all(key in record for key in self.keys)


RUN = FolderFormat(
    "run.json",
    ("version", "ptl"),
    (
        "latest.pt",  # is replaced first, since it must never outlive its run
        "model.safetensors",
        "data.safetensors",
        "held-out.json",
        "metrics.csv",
        "curves.png",
        "views.png",
        "layer.safetensors",
        "inner-model.onnx",
        "before-after.png",
    ),
)
EVALUATION = FolderFormat(
    "eval.json", ("version", "run", "accuracy"), ("confusion.png", "mistakes.png", "sweep.png")
)
COMPARISON = FolderFormat(
    "compare.json", ("version", "options"), ("table.md", "table.csv", "errors.png", "outputs.png")
)
FORMATS = RUN, EVALUATION, COMPARISON


class OutputFolder:
    """The name of such a result, which is checked before the work and only taken after it.

    It needs no journal, since `--overwrite` replaces only the files that its format names. The
    arguments are those of `OutputFile`.
    """

    def __init__(
        self,
        kind: FolderFormat,
        given: Path | None,
        overwrite: bool,
        inputs: Iterable[Name] = (),
        default: Name = "",
    ) -> None:
        self._kind, self._given, self._overwrite = kind, given, overwrite
        self._wanted = given or Path(default)
        self.path = given or self._free_name()
        files.check_folder_name(self.path)
        files.refuse_held_inputs(self.path, inputs)
        self._check_contents()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Give a folder to fill, whose files are in `self.path` afterwards if all goes well."""
        is_there = self._given is not None and self.path.is_dir()
        with files.name_aside(self.path if is_there else self.path.parent) as aside:
            aside.mkdir()
            yield aside
            if not (is_there and self._replace_files(aside)):
                while not files.make_new_folder(self.path):
                    self.path = self._free_name()
                self._move_in(aside)
        if self._given not in (None, self.path):
            cause = f"something else wrote to {self._given} while ptl was working, so that stays"
            raise PtlError(f"{cause}; the result is in {self.path}")

    def _check_contents(self) -> None:
        if not self.path.exists() or files.is_empty_folder(self.path):
            return
        if not self._overwrite:
            raise files.already_exists(self.path)
        for name in () if self._kind.describes(self.path) else self._kind.names:
            if os.path.lexists(self.path / name):
                raise files.not_ours(self.path / name)

    def _replace_files(self, aside: Path) -> bool:
        """Return False, and change nothing, if the folder may no longer be written to."""
        try:
            with locked(self.path):
                self._check_contents()
                for name in self._kind.others:
                    (self.path / name).unlink(missing_ok=True)
                self._move_in(aside)
        except InputError:
            return False
        return True

    def _move_in(self, aside: Path) -> None:
        """The record goes first, since it is what shows the other files to be ours."""
        for file in sorted(aside.iterdir(), key=lambda one: one.name != self._kind.record):
            file.replace(self.path / file.name)

    def _free_name(self) -> Path:
        names = files.numbered_names(
            self._wanted.absolute() if not self._wanted.name else self._wanted
        )
        return next(name for name in names if not os.path.lexists(name))
