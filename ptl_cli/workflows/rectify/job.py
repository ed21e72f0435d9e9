"""The whole job."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ptl_cli.batch import OnProgress, ignore_progress, map_in_order
from ptl_cli.errors import PtlError
from ptl_cli.rectification.result import Rectified
from ptl_cli.workflows.inputs import Source, find_sources, images_in
from ptl_cli.workflows.rectify.naming import choose_destination
from ptl_cli.workflows.rectify.record import Entry, entry_for
from ptl_cli.workflows.rectify.rectifier import Rectifier
from ptl_cli.workflows.rectify.reporting import check_report, write_report
from ptl_cli.workflows.rectify.request import Request


@dataclass(frozen=True)
class Outcome:
    results: list[Entry]  # in the inputs' order
    output: Path
    reports: list[Path]


def rectify_files(request: Request, on_progress: OnProgress = ignore_progress) -> Outcome:
    recipe, sources = request.recipe, find_sources(request.inputs, request.output)
    inputs = _files_read(request, sources)
    destination = choose_destination(request, sources, inputs)
    reports = check_report(request, len(sources), inputs, destination)
    rectifier = Rectifier(recipe)
    waiting = [source for source in sources if source not in destination.entries]
    if recipe.shared and waiting:
        rectifier.learn_shared_fit(sources)
    is_alone = len(sources) == 1 and not Path(request.inputs[0]).is_dir()
    losses: list[list[float]] = []

    def work(source: Source) -> tuple[Any, list[Entry]]:
        pages = rectifier(source)
        if is_alone:
            losses[:] = pages[0].losses
        pictures = [page.picture for page in pages if page.picture]
        encoded = destination.encode(source, pictures) if pictures else None
        return encoded, [page.entry for page in pages]

    # A lone input that cannot be used is bad input, and must change nothing.
    alone = [work(source) for source in waiting] if is_alone else None
    # A set's small images are mostly NumPy's overhead. torch's threads would not survive a fork.
    forks = sources[0].member is not None and (recipe.shared or recipe.fit.solver != "adam")
    many = map_in_order(work, waiting, on_progress, holds_gil=forks)
    with destination.opened(), closing(many):
        for outcome, source in zip(alone or many, waiting, strict=True):
            if isinstance(outcome, PtlError):
                failure = Rectified(rectifier.method, reason=str(outcome))
                outcome = None, [entry_for(source.name, failure)]
            destination.add(source, *outcome)

    results = [(source, entry) for source in sources for entry in destination.entries[source]]
    reports = write_report(reports, results, rectifier, losses)
    return Outcome([entry for _, entry in results], destination.path, reports)


def _files_read(request: Request, sources: Sequence[Source]) -> list[Path]:
    recipe = request.recipe
    names = [*request.inputs, recipe.reference, recipe.mask, recipe.using]
    # An existing file that is to be replaced could be one of those inside a folder.
    if any(path and path.is_file() for path in (request.output, request.report)):
        names += [source.name for source in sources]
        if recipe.reference and (folder := Path(recipe.reference)).is_dir():
            names += [folder / file for file in images_in(folder)]
    return [Path(name) for name in names if name and Path(name).exists()]
