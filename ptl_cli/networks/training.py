"""The training loop: one step and one epoch at a time, with a state that resumes exactly."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.optim.swa_utils import update_bn

from ptl_cli.datasets.dataset import Subset
from ptl_cli.errors import PtlError
from ptl_cli.native.allocator import keep_freed_memory
from ptl_cli.networks.batches import Batches
from ptl_cli.networks.convolution import speed_up_convolutions
from ptl_cli.networks.hardware import fastest_dtype
from ptl_cli.networks.optimizers import make_optimizers, rate_factor
from ptl_cli.networks.scores import Tally, evaluate
from ptl_cli.progress import Progress

_STEPS_TO_SETTLE = 100  # before batch norm's running averages have forgotten their start
_STATISTICS_IMAGES = 2048
_NOISE = 0.001  # in a validation accuracy. An earlier epoch that wins by less is as a rule worse


class Diverged(PtlError):
    """The loss or a weight is no longer finite."""


@dataclass(frozen=True)
class Epoch:
    epoch: int
    train_loss: float
    train_accuracy: float
    val_loss: float | None
    val_accuracy: float | None
    seconds: float  # of training, without validation


class Trainer:
    def __init__(self, batches: Batches, val: Subset | None) -> None:
        keep_freed_memory()
        self.batches, self.val = batches, val
        self.network, self.training, self.team = batches.network, batches.training, batches.team
        self.step, self._tally, self._seconds = 0, Tally(), 0.0
        self.history: list[Epoch] = []
        module, self._dtype = self.network.module, fastest_dtype(self.network.device)
        if (self.network.device.type, self._dtype) == ("cpu", torch.float32):
            speed_up_convolutions(module)
        new = self.network.new_parameters()
        self._optimizers = make_optimizers(module, self.training, self._dtype, new)
        self._rates = [group["lr"] for group in self._groups()]

    def steps(self) -> Iterator[bool]:
        """Trains to the end. After each step, yields whether it ended an epoch."""
        forward = self.team.synchronised(self.network.module)
        while self.step < self.batches.total:
            self.network.module.train()
            started = time.perf_counter()
            for images, labels, weight in self.batches.rest_of_epoch(self.step):
                self._learn(forward, images, labels, weight)
                self._seconds += time.perf_counter() - started
                if ends_epoch := self.step % self.batches.per_epoch == 0:
                    self._end_epoch()
                yield ends_epoch
                started = time.perf_counter()

    @property
    def kept(self) -> Epoch:
        """The epoch whose weights are the model. Of those about equal to the best, the latest."""
        if self.training.keep == "last":
            return self.history[-1]
        good_enough = max(epoch.val_accuracy or 0 for epoch in self.history) - _NOISE
        return next(one for one in reversed(self.history) if (one.val_accuracy or 0) > good_enough)

    def progress(self) -> Progress:
        last = self.history[-1] if self.history else None
        if self._tally.count or not last:
            epoch, (loss, accuracy, _) = len(self.history) + 1, self._tally.score()
        else:
            epoch, loss, accuracy = last.epoch, last.train_loss, last.train_accuracy
        status = f"epoch {epoch}/{self.training.epochs}  loss {loss:.3f}  accuracy {accuracy:.1%}"
        if last and last.val_accuracy is not None:
            status += f"  val {last.val_accuracy:.1%}"
        return Progress(self.step, self.batches.total, status)

    def state(self) -> dict[str, Any]:
        self._require_finite(*(one.abs().max().item() for one in self.network.module.parameters()))
        return {
            "weights": self.network.module.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self._optimizers],
            "step": self.step,
            "tally": astuple(self._tally),
            "seconds": self._seconds,
            "history": [asdict(epoch) for epoch in self.history],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.network.module.load_state_dict(state["weights"])
        for optimizer, own in zip(self._optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(own)
        self.step, self._seconds = state["step"], state["seconds"]
        self._tally = Tally(*state["tally"])
        self.history = [Epoch(**epoch) for epoch in state["history"]]

    def _learn(
        self, forward: torch.nn.Module, images: Tensor, labels: Tensor, weight: float
    ) -> None:
        device = self.network.device
        _seed_torch((self.batches.seed, self.step, self.team.rank), device)
        with torch.autocast(device.type, self._dtype, enabled=self._dtype != torch.float32):
            logits = forward(images).float()
        self.network.module.zero_grad()
        loss = cross_entropy(logits, labels, label_smoothing=self.training.label_smoothing)
        (loss * weight).backward()
        self._tally += Tally.of(logits.detach(), labels).over(self.team)
        self._require_finite(self._tally.loss)
        factor = rate_factor(self.training, self.step, self.batches.total)
        for group, rate in zip(self._groups(), self._rates, strict=True):
            group["lr"] = rate * factor
        for optimizer in self._optimizers:
            optimizer.step()
        self.step += 1

    def _end_epoch(self) -> None:
        is_due = self.step < _STEPS_TO_SETTLE or self.step == self.batches.total
        if is_due and not self.network.model.weights:
            self._measure_batch_norms()
        self.team.copy_from_leader(self.network.module)
        val_loss = val_accuracy = None
        if self.val:
            val_loss, val_accuracy, _ = evaluate(self.network, self.val, self.team)
            self._require_finite(val_loss)
        number, (loss, accuracy, _) = len(self.history) + 1, self._tally.score()
        self.history.append(Epoch(number, loss, accuracy, val_loss, val_accuracy, self._seconds))
        self._tally, self._seconds = Tally(), 0.0

    def _measure_batch_norms(self) -> None:
        """Running averages lag behind the weights, and a short run would score near chance."""
        update_bn(self.batches.for_statistics(_STATISTICS_IMAGES), self.network.module)

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self._optimizers for group in optimizer.param_groups]

    def _require_finite(self, *values: float) -> None:
        if not all(map(math.isfinite, values)):
            epoch = max(math.ceil(self.step / self.batches.per_epoch), 1)
            raise Diverged(f"the loss stopped being finite in epoch {epoch}")


def _seed_torch(entropy: tuple[int, ...], device: torch.device) -> None:
    """Seeding every device is slow, so on the CPU it is that alone."""
    seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
    (torch.default_generator if device.type == "cpu" else torch).manual_seed(seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds torch for new weights, and puts the caller's state back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
