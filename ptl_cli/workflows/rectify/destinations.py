"""Where results go: one file, one PDF or one `.npz`; see also `mirror`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ptl_cli.datasets.dataset import Split
from ptl_cli.datasets.npz import write_npz
from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture
from ptl_cli.images.write import append_to_pdf, encode_pages
from ptl_cli.outputs import (
    write_file,
    writing_file,
)
from ptl_cli.workflows.inputs import Source
from ptl_cli.workflows.rectify.record import Entry


class Destination:
    """`encode` runs on any thread. `add` then gets its result, or None for a failure, in order."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.earlier_report: Path | None = None  # of the job that is being resumed
        self.entries: dict[Source, list[Entry]] = {}

    def writes(self, path: Path) -> bool:
        return path.resolve() == self.path.resolve()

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


class OneFile(Destination):
    def encode(self, source: Source, pages: list[Picture]) -> bytes:
        return encode_pages(self.path, pages)

    def _write(self, source: Source, encoded: bytes) -> Path:
        write_file(self.path, encoded)
        return self.path


class OnePdf(Destination):
    @contextmanager
    def opened(self) -> Iterator[None]:
        with writing_file(self.path) as self._aside:
            yield

    def _write(self, source: Source, encoded: list[Picture]) -> Path:
        for page in encoded:
            append_to_pdf(self._aside, page)
        return self.path


class OneNpz(Destination):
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
