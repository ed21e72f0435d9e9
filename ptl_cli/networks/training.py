"""The training loop, on images that are already in memory."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.optim.swa_utils import update_bn

from ptl_cli.batch import OnProgress, Progress, ignore_progress
from ptl_cli.datasets.dataset import Examples
from ptl_cli.errors import PtlError
from ptl_cli.geometry.poses import draw_poses, pose_matrices
from ptl_cli.geometry.theta import theta_from_matrix
from ptl_cli.layers.sampler import sample
from ptl_cli.layers.sampling import Sampling
from ptl_cli.networks.hardware import fastest_dtype, keep_freed_memory
from ptl_cli.networks.network import Network
from ptl_cli.networks.optimizers import make_optimizers, rate_factor
from ptl_cli.networks.recipes import Training

_STEPS_TO_SETTLE = 100  # before batch norm's running averages have forgotten their start
_STATISTICS_IMAGES = 2048


class Score(NamedTuple):
    loss: float
    accuracy: float


@dataclass(frozen=True)
class Epoch:
    epoch: int
    train_loss: float
    train_accuracy: float
    val_loss: float | None
    val_accuracy: float | None
    seconds: float  # of training, without validation


def fit(
    network: Network,
    train: Examples,
    val: Examples | None,
    training: Training,
    seed: int,
    on_progress: OnProgress = ignore_progress,
) -> list[Epoch]:
    keep_freed_memory()
    rng, dtype = np.random.default_rng(seed), fastest_dtype()
    steps = training.epochs * math.ceil(len(train.labels) / training.batch_size)
    optimizers = make_optimizers(network.module, training, dtype)
    groups = [(group, group["lr"]) for optimizer in optimizers for group in optimizer.param_groups]
    history: list[Epoch] = []
    step = 0
    for epoch in range(1, training.epochs + 1):
        started, tally = time.perf_counter(), _Tally()
        network.module.train()
        for images, labels, poses in _batches(network, train, training, rng):
            if poses is not None and step < steps * (1 - training.unaugmented_share):
                images = sample(images, poses, Sampling((images.shape[2], images.shape[3])))
            scores = _scores(network, images, dtype)
            network.module.zero_grad()
            cross_entropy(scores, labels, label_smoothing=training.label_smoothing).backward()
            for group, rate in groups:
                group["lr"] = rate * rate_factor(training, step, steps)
            for optimizer in optimizers:
                optimizer.step()
            step += 1
            tally.add(scores.detach(), labels)
            if not math.isfinite(tally.loss):
                raise PtlError(f"the loss stopped being finite in epoch {epoch}; try a lower --lr")
            on_progress(Progress(step, steps, _status(epoch, training, tally.score(), history)))
        seconds = time.perf_counter() - started
        if step < _STEPS_TO_SETTLE or epoch == training.epochs:
            _measure_batch_norms(network, train, training.batch_size)
        val_loss, val_accuracy = evaluate(network, val) if val else (None, None)
        history.append(Epoch(epoch, *tally.score(), val_loss, val_accuracy, seconds))
    return history


@torch.no_grad()
def evaluate(network: Network, examples: Examples, batch_size: int = 128) -> Score:
    """In float32, so that the score is the stored model's on any machine."""
    network.module.eval()
    tally = _Tally()
    for start in range(0, len(examples.labels), batch_size):
        images, labels = (array[start : start + batch_size] for array in examples)
        tally.add(
            _scores(network, network.as_batch(images), torch.float32), torch.from_numpy(labels)
        )
    return tally.score()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds torch for new weights and dropout, and puts the caller's state back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def _measure_batch_norms(network: Network, train: Examples, batch_size: int) -> None:
    """Running averages lag behind the weights, and a short run would score near chance."""
    chosen = np.random.default_rng(0).permutation(len(train.labels))[:_STATISTICS_IMAGES]
    batches = np.array_split(chosen, math.ceil(len(chosen) / batch_size))
    update_bn((network.as_batch(train.images[batch]) for batch in batches), network.module)


def _scores(network: Network, images: Tensor, dtype: torch.dtype) -> Tensor:
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        return network.module(images).float()


def _batches(
    network: Network, examples: Examples, training: Training, rng: np.random.Generator
) -> Iterator[tuple[Tensor, Tensor, Tensor | None]]:
    """One shuffled epoch, with a fresh pose for each image if there is augmentation."""
    order, size = rng.permutation(len(examples.labels)), network.preprocessing.size
    theta = None
    if training.augment:
        matrices = pose_matrices(draw_poses(rng, len(order), training.augment), size)
        theta = torch.from_numpy(theta_from_matrix(matrices, size, size))[:, None, None]
    for start in range(0, len(order), training.batch_size):
        batch = slice(start, start + training.batch_size)
        images, labels = (array[order[batch]] for array in examples)
        yield (
            network.as_batch(images),
            torch.from_numpy(labels),
            None if theta is None else theta[batch],
        )


@dataclass
class _Tally:
    loss: float = 0.0
    right: int = 0
    count: int = 0

    def add(self, scores: Tensor, labels: Tensor) -> None:
        self.loss += cross_entropy(scores, labels, reduction="sum").item()
        self.right += int((scores.argmax(1) == labels).sum())
        self.count += len(labels)

    def score(self) -> Score:
        return Score(self.loss / self.count, self.right / self.count)


def _status(epoch: int, training: Training, score: Score, history: list[Epoch]) -> str:
    parts = [f"epoch {epoch}/{training.epochs}", f"loss {score.loss:.3f}"]
    parts.append(f"accuracy {score.accuracy:.1%}")
    if history and history[-1].val_accuracy is not None:
        parts.append(f"val {history[-1].val_accuracy:.1%}")
    return "  ".join(parts)
