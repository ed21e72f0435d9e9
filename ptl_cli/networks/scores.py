"""Loss and accuracy, added up over batches and processes."""

from dataclasses import astuple, dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ptl_cli.datasets.dataset import Subset
from ptl_cli.networks.network import Network
from ptl_cli.networks.team import ALONE, Team


class Score(NamedTuple):
    loss: float
    accuracy: float
    count: int  # type: ignore[assignment]


@dataclass(frozen=True)
class Tally:
    loss: float = 0.0
    right: float = 0.0
    count: float = 0.0

    @classmethod
    def of(cls, logits: Tensor, labels: Tensor) -> Self:
        loss = cross_entropy(logits, labels, reduction="sum").item()
        return cls(loss, int((logits.argmax(1) == labels).sum()), len(labels))

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.loss + other.loss, self.right + other.right, self.count + other.count
        )

    def over(self, team: Team) -> Self:
        if team.size == 1:
            return self
        return type(self)(*team.summed(torch.tensor(astuple(self), dtype=torch.float64)))

    def score(self) -> Score:
        return Score(self.loss / self.count, self.right / self.count, round(self.count))


@torch.no_grad()
def evaluate(network: Network, subset: Subset, team: Team = ALONE) -> Score:
    """In float32, so that the score is the stored model's on any machine."""
    network.module.eval()
    own, tally = Subset(subset.examples, subset.rows[team.share]), Tally()
    for part in network.parts(len(own)):
        images, labels = own.read(part)
        tally += Tally.of(network.module(network.as_batch(images)).cpu(), torch.from_numpy(labels))
    return tally.over(team).score()
