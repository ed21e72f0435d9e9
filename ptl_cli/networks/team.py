"""The processes that train together under torchrun. One on its own never needs torch here."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from ptl_cli.errors import PtlError

if TYPE_CHECKING:
    from torch import Tensor, nn

_PATIENCE = timedelta(hours=24)  # the others wait while the leader decodes a whole data set


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader prints and writes."""
        return self.rank == 0

    @property
    def share(self) -> slice:
        """This process's part of a batch or a split. Nothing is padded, so none counts twice."""
        return slice(self.rank, None, self.size)

    @contextmanager
    def leader_first(self) -> Iterator[None]:
        """So that the others find what it downloads or caches."""
        if not self.leads and self.any(False):
            raise PtlError("stopped, since the first process did")
        failed = True
        try:
            yield
            failed = False
        finally:
            if self.leads:
                self.any(failed)

    def any(self, own: bool) -> bool:
        """Whether it holds for any process. All wait for each other here."""
        if self.size == 1:
            return own
        import torch

        return self.summed(torch.tensor([float(own)]))[0] > 0

    def summed(self, values: "Tensor") -> list[float]:
        from torch import distributed

        distributed.all_reduce(values)
        return values.tolist()

    def synchronised(self, module: "nn.Module") -> "nn.Module":
        """A wrapper whose backward pass averages the gradients of all."""
        from torch.nn.parallel import DistributedDataParallel

        return DistributedDataParallel(module) if self.size > 1 else module

    def copy_from_leader(self, module: "nn.Module") -> None:
        """Each has batch norm statistics of its own, and the leader's are the ones stored."""
        from torch import distributed

        for tensor in module.state_dict().values() if self.size > 1 else ():
            distributed.broadcast(dense := tensor.contiguous(), 0)
            tensor.copy_(dense)


ALONE = Team()


def current_team() -> Team:
    """Schedulers set WORLD_SIZE for other reasons too, but only a launcher sets all three."""
    if not {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys():
        return ALONE
    return Team(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))


@contextmanager
def connected(team: Team, device: str) -> Iterator[None]:
    if team.size == 1:
        yield
        return
    from torch import distributed

    from ptl_cli.networks.hardware import choose_device

    backend = "cpu:gloo,cuda:nccl" if choose_device(device).type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=_PATIENCE)
    try:
        yield
        # A process that ends right after its last sum may abort, because gloo's thread still needs
        # Python in order to free the tensor. Waiting for the others gives that thread its turn.
        distributed.barrier()
    finally:
        distributed.destroy_process_group()
