"""How long jobs tell their caller what is done, and which inputs failed."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

MOST_FAILURES_NAMED = 200
_log = logging.getLogger(__name__)


class Progress(NamedTuple):
    done: int
    total: int
    detail: str


OnProgress = Callable[[Progress], None]


def counted(done: int, total: int) -> Progress:
    return Progress(done, total, f"{done:,} of {total:,}")


def ignore_progress(_: Progress) -> None:
    pass


def in_stage(on_progress: OnProgress, stage: str) -> OnProgress:
    """Return a callback that puts the name of a `stage` before the detail of each report."""
    return lambda progress: on_progress(progress._replace(detail=f"{stage}: {progress.detail}"))


def note_failures(reasons: Sequence[str]) -> None:
    for reason in reasons[:MOST_FAILURES_NAMED]:
        _log.warning("Left out: %s", reason)
    if len(reasons) > MOST_FAILURES_NAMED:
        _log.warning("...and %s more", len(reasons) - MOST_FAILURES_NAMED)
