"""What commands print. Results go to stdout; notes and progress to stderr."""

import json
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta
from typing import Any

from ptl_cli.progress import OnProgress, Progress, ignore_progress
from ptl_cli.text import one_line

FAILED, BAD_INPUT, SOME_FAILED, INTERRUPTED = 1, 2, 3, 130
_SECONDS_BETWEEN_LINES = 5


def note(text: object) -> None:
    print(one_line(text), file=sys.stderr)


def exit_status(failures: int, inputs: int) -> int:
    return 0 if not failures else FAILED if failures == inputs else SOME_FAILED


def report(as_json: bool, fields: dict[str, Any], lines: list[str]) -> None:
    print(json.dumps(fields, default=str) if as_json else "\n".join(map(one_line, lines)))


class _Notes(logging.Handler):
    """Each once, though a comparison opens its data for every run."""

    def __init__(self) -> None:
        super().__init__()
        self.shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self.shown:
            self.shown.add(text)
            note(text)


def show_library_notes() -> None:
    library = logging.getLogger("ptl_cli")
    library.handlers, library.propagate = [_Notes()], False
    library.setLevel(logging.INFO)


@contextmanager
def working(is_silent: bool = False) -> Iterator[OnProgress]:
    """Shows progress, and keeps what other libraries print out of the results."""
    if is_silent:
        logging.getLogger("ptl_cli").setLevel(logging.ERROR)
    display = _Bar() if sys.stderr.isatty() else _Lines()
    try:
        with redirect_stdout(sys.stderr):
            yield ignore_progress if is_silent else display.update
    finally:
        display.close()


class _Lines:
    """For logs and pipes: a plain line every few seconds."""

    def __init__(self) -> None:
        self.first: tuple[float, int] | None = None
        self.shown_at = time.monotonic()

    def update(self, progress: Progress) -> None:
        now = time.monotonic()
        started, skipped = self.first = self.first or (now, progress.done)
        if progress.done == progress.total:
            self.first = None  # another stage may follow, at its own pace
        due = now - self.shown_at >= _SECONDS_BETWEEN_LINES and progress.done > skipped
        if due or progress.done == progress.total:
            self.shown_at = now
            pace = (now - started) / max(progress.done - skipped, 1)
            left = timedelta(seconds=round(pace * (progress.total - progress.done)))
            note(f"{progress.done / progress.total:4.0%}  {progress.detail}  {left} left")

    def close(self) -> None:
        pass


class _Bar:
    """Appears with the first report, so work that has none never pays for importing rich."""

    def __init__(self) -> None:
        self.bar: Any = None

    def update(self, progress: Progress) -> None:
        if self.bar is None:
            from rich import progress as rich
            from rich.console import Console
            from rich.table import Column

            self.bar = rich.Progress(
                rich.BarColumn(None, table_column=Column(ratio=1)),
                rich.TextColumn("{task.description}", markup=False),
                rich.TimeRemainingColumn(compact=True),
                rich.TextColumn("left"),
                console=Console(file=sys.stderr),
                refresh_per_second=4,
                expand=True,
            )
            self.task = self.bar.add_task("", total=progress.total)
            self.bar.start()
        elif self.bar.finished:  # another stage has begun
            self.bar.reset(self.task, total=progress.total)
        self.bar.update(self.task, completed=progress.done, description=one_line(progress.detail))

    def close(self) -> None:
        if self.bar is not None:
            self.bar.stop()
