"""A stack of pages on its way into one file: worked on all cores, and written in order."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any

from ptl_cli.errors import PtlError
from ptl_cli.inputs.collection import Item
from ptl_cli.parallel import map_in_order
from ptl_cli.progress import OnProgress, ignore_progress
from ptl_cli.workflows.rectify.pages import Page
from ptl_cli.workflows.rectify.record import PageRecord
from ptl_cli.workflows.rectify.rectifier import Output, Rectifier
from ptl_cli.workflows.rectify.writers import Encoder, Writer


def rectify_pages(
    pages: Sequence[Page],
    rectifier: Rectifier,
    encoder: Encoder,
    is_alone: bool,
    on_progress: OnProgress = ignore_progress,
    holds_gil: bool = False,
) -> Generator[tuple[Item, Output], None, None]:
    """Yield what comes of each page. If the pages' file `is_alone`, its errors are raised."""
    is_in_stack = encoder.is_pdf and not is_alone

    def work(page: Page) -> list[Output]:
        return rectifier.rectify_page(page, encoder, is_in_stack)

    with closing(map_in_order(work, pages, on_progress, holds_gil)) as outcomes:
        for outcome, page in zip(outcomes, pages, strict=True):
            if isinstance(outcome, PtlError):
                if is_alone:
                    raise outcome
                outcome = [Output(rectifier.failure(page.item, outcome), None)]
            yield from ((page.item, output) for output in outcome)


def file_of(outputs: Iterable[Output], writer: Writer) -> Iterator[bytes] | None:
    """Return the bytes of the file, or None if every result failed.

    The records of a file with several pages get their `output_page`.
    """
    outputs, first = iter(outputs), []
    for output in outputs:
        first.append(output)
        if output.record and output.record["matrix"]:
            return writer.blocks(_numbered_pieces(chain(first, outputs)))
    return None


def _numbered_pieces(outputs: Iterable[Output]) -> Iterator[Any]:
    records: list[PageRecord | None] = []
    for record, piece in outputs:
        if piece is not None:
            records.append(record)
            yield piece
    for number, record in enumerate(records if len(records) > 1 else (), 1):
        if record:
            record["output_page"] = number
