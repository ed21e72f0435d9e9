import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

from ptl_cli.cli.main import run
from ptl_cli.native.sampler import launch
from ptl_cli.progress import counted
from ptl_cli.results import result_folder

ROOT = Path(__file__).parents[1]
SAMPLES, STORED = ROOT / "samples", ROOT / "tests" / "stored"
COMMAND = str(Path(sys.executable).with_name("ptl"))
needs_recent_torch = pytest.mark.skipif(torch.__version__ < "2.14", reason="needs torch 2.14")


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.status in (0, 3), self.stderr
        return json.loads(self.stdout)


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PTL_DATA_DIR", str(tmp_path / ".data"))
    monkeypatch.setenv("PTL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    torch.manual_seed(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def ptl(capsys):
    """The command, from its arguments to its exit status, in this process."""

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return call


@pytest.fixture
def refused(ptl):
    """Checks that a command exits 2 with one line that has `cause`, and changes nothing."""

    def files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    def call(*arguments, cause):
        before = files()
        outcome = ptl(*arguments)
        assert (outcome.status, outcome.stdout) == (2, "")
        assert len(outcome.stderr.splitlines()) == 1
        assert cause in outcome.stderr
        assert files() == before

    return call


@pytest.fixture
def stopped(ptl, monkeypatch):
    """Runs a job on a folder, with a Ctrl-C as soon as it reports `after` files or more."""

    def call(*arguments, after=1):
        def interrupt(done, total):
            if done >= after:
                raise KeyboardInterrupt
            return counted(done, total)

        with monkeypatch.context() as patch:
            patch.setattr(result_folder, "counted", interrupt)
            assert ptl(*arguments).status == 130

    return call


@pytest.fixture
def kernel_calls(monkeypatch):
    """The names of the compiled kernels that have run."""
    calls, run_shares = [], launch.run_shares

    def record(kernel, *rest):
        calls.append(kernel.__name__.split("_")[0])
        run_shares(kernel, *rest)

    monkeypatch.setattr(launch, "run_shares", record)
    return calls


@pytest.fixture
def threads():
    """Sets torch's thread count for one test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
