"""`ptl tdist FOLDER [FOLDER]`: the whole matrix, or each image's nearest neighbours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ptl_cli.errors import InputError
from ptl_cli.inputs.collection import gather_items
from ptl_cli.parallel import slices
from ptl_cli.progress import OnProgress, Progress, in_stage
from ptl_cli.tangent.memory import usable_bytes
from ptl_cli.tangent.options import DistanceOptions
from ptl_cli.tangent.pairwise import Metric, Neighbours
from ptl_cli.tangent.space import Space
from ptl_cli.workflows.tdist import tables
from ptl_cli.workflows.tdist.thumbnails import read_thumbnails, stacked

_BAND_ENTRIES = 2**26  # of the matrix in memory at a time
_MOST_NEIGHBOURS = 10_000_000  # in all
_BYTES_A_PIXEL = 24  # float32 colour, once as it is read and once in the stack


@dataclass(frozen=True, eq=False)
class ComparedSets:
    metric: Metric
    rows: list[str]
    columns: list[str]
    failures: dict[str, str]  # the reason, by input
    output: Path | None
    neighbours: Neighbours | None


def compare_sets(
    names: Sequence[str],
    options: DistanceOptions,
    top: int | None,
    output: Path | None,
    overwrite: bool,
    on_progress: OnProgress,
) -> ComparedSets:
    """One input is compared with itself."""
    table = tables.output_table(output, overwrite, names, not top) if output or not top else None
    output = table.path if table else None
    sources = [gather_items([name]) for name in names]
    _check_memory(sum(map(len, sources)), options.most_side)
    _check_result(len(sources[0]), len(sources[-1]), top, output)

    read = [read_thumbnails(side, options.most_side, on_progress) for side in sources]
    everything = [thumbnail for thumbnails, _ in read for thumbnail in thumbnails]
    space = Space.for_sizes([thumbnail.size for thumbnail in everything], options)
    channels = max(thumbnail.pixels.shape[2] for thumbnail in everything)
    stacks = [stacked(thumbnails, space, channels) for thumbnails, _ in read]
    rows, columns = ([thumbnail.name for thumbnail in read[side][0]] for side in (0, -1))
    _check_result(len(rows), len(columns), top, output)  # files may have had many pages

    metric, comparing = Metric(space, options.variant), in_stage(on_progress, "comparing")
    neighbours = _nearest(metric, stacks[0], stacks[-1], top, comparing) if top else None
    if table and neighbours:
        tables.write_neighbours(table, rows, columns, neighbours)
    elif table:
        tables.write_matrix(table, rows, columns, _bands(metric, stacks[0], stacks[-1], comparing))
    return ComparedSets(
        metric, rows, columns, read[0][1] | read[-1][1], table.path if table else None, neighbours
    )


def _nearest(
    metric: Metric, rows: np.ndarray, columns: np.ndarray, count: int, on_progress: OnProgress
) -> Neighbours:
    """Within one set, an image is not its own neighbour."""
    if rows is not columns:
        return metric.nearest(rows, columns, count, on_progress)
    if len(rows) == 1:
        raise InputError("one image has no neighbours; give a folder, or a second input")
    found = metric.nearest(rows, rows, count + 1, on_progress)
    found.distances[found.indices == np.arange(len(rows))[:, None]] = np.inf
    return found.best(found.indices.shape[1] - 1)


def _bands(
    metric: Metric, rows: np.ndarray, columns: np.ndarray, on_progress: OnProgress
) -> Iterator[np.ndarray]:
    total = len(rows) * len(columns)
    if total <= _BAND_ENTRIES:
        yield metric.matrix(rows, columns, on_progress)
        return
    for band in slices(len(rows), _BAND_ENTRIES // len(columns)):
        yield metric.matrix(rows[band], columns)
        on_progress(Progress(band.stop, len(rows), f"{band.stop:,} of {len(rows):,} rows"))


def _check_memory(count: int, side: int) -> None:
    if count > (most := usable_bytes() // (_BYTES_A_PIXEL * side**2)):
        raise InputError(
            f"{count:,} images pass this machine's limit of {most:,} at {side} px; "
            "use fewer, or a smaller --size"
        )


def _check_result(rows: int, columns: int, top: int | None, output: Path | None) -> None:
    if top and rows * min(top, columns) > _MOST_NEIGHBOURS:
        raise InputError(f"over the limit of {_MOST_NEIGHBOURS:,} neighbours; use a lower --top")
    if output and not top:
        tables.check_matrix_size(output, rows * columns)
