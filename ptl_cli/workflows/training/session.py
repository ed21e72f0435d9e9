"""Running a trainer to its end, with its run folder fit to resume at every moment."""

import io
import logging
import shlex
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from statistics import fmean

import torch

from ptl_cli.errors import PtlError
from ptl_cli.images.write import write_pages
from ptl_cli.networks.scores import evaluate
from ptl_cli.networks.training import Diverged, Trainer
from ptl_cli.progress import OnProgress
from ptl_cli.reports.curves import draw_curves
from ptl_cli.results.locks import locked
from ptl_cli.runs import folder
from ptl_cli.runs.folder import Run
from ptl_cli.workflows.training.data import TrainingData
from ptl_cli.workflows.training.network import teach_locator
from ptl_cli.workflows.training.record import Results
from ptl_cli.workflows.views import draw_stored_examples

_SECONDS_BETWEEN_SAVES = 120  # within a long epoch
_log = logging.getLogger(__name__)


def train_to_end(trainer: Trainer, run: Run | None, on_progress: OnProgress) -> None:
    """Only the leader has a `run`."""
    again = f"ptl train --resume {shlex.quote(str(run and run.path))}"
    saved_at = time.monotonic()
    try:
        with ExitStack() as stack:
            if run:
                stack.enter_context(locked(run.path))
            teach_locator(trainer, on_progress)  # Ctrl-C stops this at once
            signals = stack.enter_context(_noting_signals())
            stack.enter_context(torch.random.fork_rng(devices=[]))
            for ends_epoch in trainer.steps():
                on_progress(trainer.progress())
                stops = trainer.team.any(bool(signals))
                is_due = time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES
                if run and (ends_epoch or stops or is_due):
                    _save(trainer, run, ends_epoch)
                    saved_at = time.monotonic()
                if stops:
                    raise KeyboardInterrupt
    except KeyboardInterrupt:
        _log.info("Stopped. Go on with: %s", again)
        raise
    except Diverged as error:
        raise Diverged(f"{error}; go on from before that with a lower --lr: {again}") from None
    except torch.OutOfMemoryError:
        raise PtlError("the device is out of memory; lower --batch-size or --size") from None


def finish(trainer: Trainer, run: Run | None, data: TrainingData, started: float) -> Results:
    """Goes back to the weights that were kept, and scores them once."""
    network, test = trainer.network, data.splits.get("test")
    if run:
        network.set_weights(run.weights())
    trainer.team.copy_from_leader(network.module)
    accuracy = evaluate(network, test, trainer.team).accuracy if test else None
    pace = len(data.splits["train"]) / fmean(epoch.seconds for epoch in trainer.history)
    results = Results(trainer.kept.val_accuracy, accuracy, time.perf_counter() - started, pace)
    if run:
        title = "/".join(run.path.parts[-2:])
        write_pages(run.path / folder.CURVES, [draw_curves(trainer.history, title)])
        if network.layers:
            views = draw_stored_examples(run, network.to(torch.device("cpu")))
            write_pages(run.path / folder.VIEWS, [views])
        run.update(results=asdict(results), epoch=trainer.kept.epoch)
    return results


def _save(trainer: Trainer, run: Run, ends_epoch: bool) -> None:
    """The checkpoint goes last: a stop before it only repeats work that gives the same files."""
    state = io.BytesIO()
    torch.save(trainer.state(), state)
    if ends_epoch:
        if trainer.kept is trainer.history[-1]:
            run.write_arrays(folder.MODEL, trainer.network.weights())
        run.write_metrics([asdict(epoch) for epoch in trainer.history])
    run.write(folder.CHECKPOINT, state.getvalue())


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """So that a step can end first. A second Ctrl-C does not wait."""
    noted: list[int] = []

    def note(number: int, _: object) -> None:
        if number in noted:
            raise KeyboardInterrupt
        noted.append(number)

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield noted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
