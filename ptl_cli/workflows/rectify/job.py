"""The whole job."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ptl_cli.batch import OnProgress, ignore_progress, map_in_order, tuned_for_photos
from ptl_cli.errors import InputError, PtlError
from ptl_cli.rectification.result import Rectified
from ptl_cli.workflows.inputs import Source, find_sources, images_in, is_one_file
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


class _Done(NamedTuple):
    encoded: Any  # as the destination wants it; None if no page succeeded
    entries: list[Entry]
    losses: list[list[float]]


def rectify_files(request: Request, on_progress: OnProgress = ignore_progress) -> Outcome:
    recipe, sources = request.recipe, find_sources(request.inputs, request.output)
    inputs = _files_read(request, sources)
    destination = choose_destination(request, sources, inputs)
    reports = check_report(request, len(sources), inputs, destination)
    rectifier = Rectifier(recipe)
    waiting = [source for source in sources if source not in destination.entries]
    if recipe.shared and waiting:
        rectifier.learn_shared_fit(sources)

    def work(source: Source) -> _Done:
        pages = rectifier(source)
        pictures = [page.picture for page in pages if page.picture]
        encoded = destination.encode(source, pictures) if pictures else None
        return _Done(encoded, [page.entry for page in pages], pages[0].losses)

    losses: list[list[float]] = []
    if waiting and is_one_file(request.inputs, sources):
        encoded, entries, losses = work(sources[0])  # first, since bad input must change nothing
        with destination.opened():
            destination.add(sources[0], encoded, entries)
    else:
        # A set's small images are mostly NumPy's overhead. torch's threads do not survive a fork.
        forks = sources[0].member is not None and (recipe.shared or recipe.fit.solver != "adam")
        outcomes = map_in_order(work, waiting, on_progress, holds_gil=forks)
        with tuned_for_photos(len(waiting)), destination.opened(), closing(outcomes):
            for outcome, source in zip(outcomes, waiting, strict=True):
                if isinstance(outcome, PtlError):
                    failure = Rectified(rectifier.method, reason=str(outcome))
                    destination.add(source, None, [entry_for(source.name, failure)])
                else:
                    destination.add(source, outcome.encoded, outcome.entries)

    results = [(source, entry) for source in sources for entry in destination.entries[source]]
    if len(results) > len(sources):  # of files with several pages
        with suppress(InputError):  # it is too late to refuse, so the report is shorter
            reports = check_report(request, len(results), inputs, destination)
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
