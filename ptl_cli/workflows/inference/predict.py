"""`ptl predict`: a model's labels for files and folders."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ptl_cli.errors import InputError
from ptl_cli.images.picture import Picture
from ptl_cli.inputs.collection import Item, gather_items, is_one_image, paths_read
from ptl_cli.progress import OnProgress, ignore_progress
from ptl_cli.results.files import check_suffix, csv_writer
from ptl_cli.results.output_file import OutputFile
from ptl_cli.text import as_cell
from ptl_cli.workflows.inference.loading import ModelOptions
from ptl_cli.workflows.inference.scoring import Failed, Scored, score_all

VERSION = 1
Entry = dict[str, Any]


def predict(
    name: str,
    model_options: ModelOptions,
    inputs: Sequence[str],
    top: int = 1,
    min_score: float = 0.0,
    on_progress: OnProgress = ignore_progress,
) -> list[Entry]:
    """An entry for each page, in order."""
    model, sources = model_options.load(name), gather_items(inputs)
    is_alone, entries = is_one_image(inputs), []
    for one in score_all(model, sources, _pages, ignore_progress if is_alone else on_progress):
        entry = {"file": sources[one.item].name, "status": "failed", "label": None, "score": None}
        if isinstance(one, Failed):
            if is_alone:
                raise InputError(one.reason)
            entries.append(entry | {"reason": one.reason})
        else:
            entries.append(entry | _verdict(one, model.names, top, min_score))
    return entries


def check_output(
    path: Path, overwrite: bool, model_files: Sequence[Path], inputs: Sequence[str]
) -> OutputFile:
    check_suffix(path, ".csv", ".json")
    return OutputFile(path, overwrite, chain(model_files, paths_read(inputs)))


def write_predictions(output: OutputFile, entries: list[Entry]) -> None:
    if output.path.suffix.lower() == ".json":
        output.write(json.dumps({"version": VERSION, "results": entries}).encode())
        return
    with output.writing() as aside, csv_writer(aside) as table:
        table.writerows(as_rows(entries))


def as_rows(entries: list[Entry]) -> Iterator[list[Any]]:
    """For CSV: a header, then a row for each entry."""
    ranks = range(1, max(len(entry.get("top", ())) for entry in entries))
    runners_up = [f"{column}_{rank + 1}" for rank in ranks for column in ("label", "score")]
    yield ["file", "page", "status", "label", "score", *runners_up, "reason"]
    for entry in entries:
        ranked = [entry, *(entry["top"][rank] if "top" in entry else entry for rank in ranks)]
        cells = [
            cell for one in ranked for cell in (as_cell(one["label"] or "", "'"), one["score"])
        ]
        reason = as_cell(entry["reason"] or "")
        yield [as_cell(entry["file"]), entry.get("page"), entry["status"], *cells, reason]


def _pages(source: Item) -> list[tuple[int, Picture]]:
    return [(0, page) for page in source.pages()]


def _verdict(scored: Scored, classes: Sequence[str], top: int, min_score: float) -> Entry:
    order = np.argsort(-scored.shares, kind="stable")[:top]
    best = [{"label": classes[one], "score": round(float(scored.shares[one]), 6)} for one in order]
    entry: Entry = {"status": "ok", **best[0], "reason": None}
    if entry["score"] < min_score:
        reason = f"its best class, {entry['label']}, scores under {min_score:g}"
        entry |= {"status": "unsure", "label": None, "reason": reason}
    return (
        entry | ({"top": best} if top > 1 else {}) | ({"page": scored.page} if scored.page else {})
    )
