"""The one worker pool."""

import os
import signal
import sys
import threading

import pytest
from distorted_sets import photo

from ptl_cli.errors import InputError, PtlError
from ptl_cli.parallel import map_in_order
from ptl_cli.workflows.tdist import thumbnails

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("holds_gil", [False, True])
def test_results_and_failures_come_in_order(workers, holds_gil):
    def work(number):
        if number % 7 == 0:
            raise InputError(f"{number}")
        return -number

    results = list(map_in_order(work, range(200), holds_gil=holds_gil, workers=workers))
    assert [str(one) if isinstance(one, PtlError) else one for one in results] == [
        -number if number % 7 else str(number) for number in range(200)
    ]


@needs_fork
def test_a_killed_worker_ends_the_command_with_one_line(ptl, monkeypatch):
    parent = os.getpid()

    def die(page):
        assert os.getpid() != parent
        os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr(thumbnails, "as_shown", die)
    outcome = ptl("tdist", "digits:test", "--top", 1, "--jobs", 2)
    assert (outcome.status, outcome.stderr.count("\n")) == (1, 1)
    assert "a worker process was killed" in outcome.stderr


@pytest.mark.parametrize("jobs", [1, 3])
def test_jobs_sets_the_number_of_workers(ptl, monkeypatch, jobs):
    together, original = threading.Barrier(jobs, timeout=60), thumbnails.as_shown
    threads = set()

    def as_shown(page):
        threads.add(threading.get_ident())
        together.wait()
        return original(page)

    monkeypatch.setattr(thumbnails, "as_shown", as_shown)
    for number in range(6):
        photo(f"in/{number}.png", seed=number)
    assert ptl("tdist", "in", "--top", 1, "--jobs", jobs).status == 0
    assert len(threads) == jobs
