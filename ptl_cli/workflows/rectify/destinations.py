"""Where results go: one file, one PDF, an `.npz`, or a folder that mirrors the inputs."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from ptl_cli.datasets.dataset import Split
from ptl_cli.datasets.npz import write_npz
from ptl_cli.datasets.sources import is_folder, stem_of
from ptl_cli.errors import InputError
from ptl_cli.images.formats import FORMATS, format_of
from ptl_cli.images.picture import Picture
from ptl_cli.images.write import append_to_pdf, encode_pages
from ptl_cli.outputs import (
    check_file,
    check_folder,
    check_replaceable,
    free_name,
    write_file,
    writing_file,
)
from ptl_cli.workflows.rectify.inputs import Source, output_places
from ptl_cli.workflows.rectify.record import RECORD, VERSION, Entry, is_output_folder, read_record
from ptl_cli.workflows.rectify.request import Request


class Destination:
    """`encode` runs on any thread. `add` then gets its result, or None for a failure, in order."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: dict[Source, list[Entry]] = {}

    def encode(self, source: Source, pages: list[Picture]) -> Any:
        return pages

    def add(self, source: Source, encoded: Any, entries: list[Entry]) -> None:
        output = None if encoded is None else str(self._write(source, encoded))
        self.entries[source] = [
            entry | {"output": output if entry["matrix"] else None} for entry in entries
        ]

    @contextmanager
    def opened(self) -> Iterator[None]:
        yield

    def _write(self, source: Source, encoded: Any) -> Path | str:
        raise NotImplementedError


class _File(Destination):
    def encode(self, source: Source, pages: list[Picture]) -> bytes:
        return encode_pages(self.path, pages)

    def _write(self, source: Source, encoded: bytes) -> Path:
        write_file(self.path, encoded)
        return self.path


class _Pdf(Destination):
    @contextmanager
    def opened(self) -> Iterator[None]:
        with writing_file(self.path) as self._aside:
            yield

    def _write(self, source: Source, encoded: list[Picture]) -> Path:
        for page in encoded:
            append_to_pdf(self._aside, page)
        return self.path


class _Npz(Destination):
    """Failures are left out, and `sources` still says which original each image shows."""

    @contextmanager
    def opened(self) -> Iterator[None]:
        self._images: dict[str, dict[Source, np.ndarray]] = {}
        yield
        if self._images:
            first = next(iter(self.entries)).member
            assert first is not None
            splits = {
                name: self._split(first.dataset.splits[name], images)
                for name, images in self._images.items()
            }
            write_npz(self.path, replace(first.dataset, splits=splits))

    def _write(self, source: Source, encoded: list[Picture]) -> str:
        assert source.member is not None
        images = self._images.setdefault(source.member.split, {})
        images[source] = encoded[0].pixels
        return f"{self.path}:{source.member.split}:{len(images) - 1}"

    def _split(self, original: Split, images: dict[Source, np.ndarray]) -> Split:
        if len({image.shape for image in images.values()}) > 1:
            raise InputError(f"{self.path} needs results of one size; give --scale a number")
        numbers = np.array([source.member.number for source in images if source.member])
        pixels = np.stack(list(images.values()))
        return Split(
            pixels if original.images.ndim == 4 else pixels[..., 0],
            original.labels[numbers],
            numbers if original.sources is None else original.sources[numbers],
            np.array([self.entries[source][0]["matrix"] for source in images]),
        )


class _Folder(Destination):
    """Files are written as they come. The record claims them first, so any stop can be resumed."""

    def __init__(
        self, path: Path, sources: Sequence[Source], request: Request, inputs: list[Path]
    ) -> None:
        super().__init__(path)
        self._sources, self._places = sources, output_places(sources, _suffix(request))
        self._recipe = json.loads(json.dumps(asdict(request.recipe), default=str))
        check_folder(path, request.overwrite or request.resume, inputs)
        if held := [file for file in inputs if path.resolve() in file.resolve().parents]:
            raise InputError(f"{path} holds the input {held[0]}; write to a folder of its own")
        earlier = read_record(path / RECORD) if is_output_folder(path) else {}
        names = map(Path, earlier.get("written", []))
        self._earlier = {
            name for name in names if not name.is_absolute() and ".." not in name.parts
        }
        check_replaceable(
            path, [RECORD, *self._places.values()], self._earlier | ({RECORD} if earlier else set())
        )
        self._keeps_earlier = request.resume
        if request.resume and earlier:
            self._resume(earlier)

    def encode(self, source: Source, pages: list[Picture]) -> bytes:
        return encode_pages(self.path / self._places[source], pages)

    @contextmanager
    def opened(self) -> Iterator[None]:
        self._claimed = self._earlier | set(self._places.values())
        self._save()
        try:
            yield
            written = {
                self._places[source]
                for source, entries in self.entries.items()
                if any(entry["output"] for entry in entries)
            }
            stale = (set(self._places.values()) if self._keeps_earlier else self._claimed) - written
            for name in stale & self._earlier:
                (self.path / name).unlink(missing_ok=True)
            self._claimed -= stale
        finally:
            self._save()

    def _write(self, source: Source, encoded: bytes) -> Path:
        if time.monotonic() > self._next_save:
            self._save()
        write_file(self.path / self._places[source], encoded)
        return self.path / self._places[source]

    def _resume(self, earlier: dict[str, Any]) -> None:
        if changed := [
            key
            for key, value in self._recipe.items()
            if earlier.get("recipe", {}).get(key) != value
        ]:
            raise InputError(
                f"{self.path} was made with another {changed[0]}; use --overwrite, not --resume"
            )
        by_file: dict[str, list[Entry]] = {}
        for entry in earlier["results"]:
            by_file.setdefault(entry.get("file"), []).append(entry)
        for source, place in self._places.items():
            entries, output = by_file.get(source.name, []), self.path / place
            if (
                entries
                and all(entry.get("status") == "ok" for entry in entries)
                and output.is_file()
            ):
                self.entries[source] = [entry | {"output": str(output)} for entry in entries]

    def _save(self) -> None:
        started = time.monotonic()
        results = [entry for source in self._sources for entry in self.entries.get(source, [])]
        written = sorted(name.as_posix() for name in self._claimed)
        record = {
            "version": VERSION,
            "recipe": self._recipe,
            "results": results,
            "written": written,
        }
        write_file(self.path / RECORD, json.dumps(record).encode())
        self._next_save = time.monotonic() + max(1, 20 * (time.monotonic() - started))


def choose_destination(
    request: Request, sources: Sequence[Source], inputs: list[Path]
) -> Destination:
    """Refuses one that cannot or may not be written. `inputs` is all that the job reads."""
    first, is_set = request.inputs[0], sources[0].member is not None
    is_single = len(sources) == 1 and not is_set and not is_folder(first)
    stem = f"{stem_of(first)}-rectified" if len(set(request.inputs)) == 1 else "rectified"
    if is_single:
        usual = output_places(sources, _suffix(request))[sources[0]].suffix
    else:
        usual = ".npz" if is_set and request.recipe.format is None else ""
    path = request.output or (Path(stem + usual) if request.resume else free_name(stem, usual))
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix not in (*FORMATS, ".npz") and not (is_single and suffix):
        return _Folder(path, sources, request, inputs)

    if request.resume:
        raise InputError(f"--resume needs a folder of results, not {path}")
    check_file(path, request.overwrite, inputs)
    if request.recipe.format and FORMATS.get(suffix) != FORMATS[_suffix(request) or ""]:
        raise InputError(f"--format {request.recipe.format} disagrees with the name {path}")
    if suffix == ".pdf":
        return _Pdf(path)
    if is_set and suffix == ".npz":
        return _Npz(path)
    if not is_single:
        raise InputError(f"several images need a folder or a .pdf as --output, not {path}")
    format_of(path)
    return _File(path)


def _suffix(request: Request) -> str | None:
    if request.recipe.format is None:
        return None
    suffix = "." + request.recipe.format.lower().removeprefix(".")
    if suffix not in FORMATS:
        raise InputError(
            f"--format {request.recipe.format} is unknown; try png, jpg, tif, webp or pdf"
        )
    return suffix
