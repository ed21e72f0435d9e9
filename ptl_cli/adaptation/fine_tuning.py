"""Fine-tune a classifier on angled images: behind a frozen layer, or without one as the control."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from ptl_cli.distortion.settings import Distortion
from ptl_cli.geometry.homography import Size
from ptl_cli.images.picture import Picture
from ptl_cli.native.allocator import keep_freed_memory
from ptl_cli.networks.convolution import speed_up_convolutions
from ptl_cli.networks.hardware import fastest_dtype
from ptl_cli.networks.network import Network
from ptl_cli.networks.optimizers import make_optimizers, rate_factor
from ptl_cli.networks.preprocessing import Preprocessing
from ptl_cli.networks.recipes import Training
from ptl_cli.networks.training import Diverged, seeded
from ptl_cli.progress import OnProgress, Progress

_RECIPE = Training(
    "adamw", "one-cycle", epochs=1, batch_size=32, lr=3e-4, weight_decay=0.05, label_smoothing=0.1
)
_PIXELS_SEEN = 24_000 * 64**2  # in all the epochs, by default
_FEWEST_SEEN, _MOST_SEEN, _MOST_EPOCHS = 3000, 24_000, 30
_TICKS = 1000  # into which the schedule is divided, whether it is one of steps or of seconds


@dataclass(frozen=True)
class Lessons:
    """Labelled pictures, and the poses to show them in."""

    pictures: Sequence[Picture]
    labels: np.ndarray
    distortion: Distortion
    seed: int
    upright_share: float = 0.25  # so that the model does not forget upright images

    def batches(self, preprocessing: Preprocessing) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield images and labels without end. The fill varies, so that it teaches nothing."""
        rng = np.random.default_rng(self.seed)
        fills = [replace(self.distortion, fill=fill) for fill in ("reflect", "edge")]
        fills.append(self.distortion)

        def shown(picture: Picture) -> np.ndarray:
            if rng.random() >= self.upright_share:
                distortion = fills[rng.integers(len(fills))]
                (picture,) = distortion.of_pages([picture], distortion.kind.draw(rng, 1)[0])
            return preprocessing.fitted(picture)

        while True:
            for rows in np.array_split(rng.permutation(len(self.labels)), self.steps_per_epoch):
                rows = np.resize(rows, max(len(rows), 2))  # batch norm needs two
                yield (
                    np.stack([shown(self.pictures[row]) for row in rows.tolist()]),
                    self.labels[rows],
                )

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.labels) / _RECIPE.batch_size)


def default_epochs(count: int, size: Size) -> int:
    """Return enough epochs to see 24,000 images at 64 px, or as few as 3,000 larger ones."""
    seen = min(max(_PIXELS_SEEN / math.prod(size), _FEWEST_SEEN), _MOST_SEEN)
    return min(max(round(seen / count), 1), _MOST_EPOCHS)


def fine_tune(
    network: Network,
    lessons: Lessons,
    on_progress: OnProgress,
    layer: nn.Module | None = None,
    *,
    epochs: int | None = None,
    seconds: float | None = None,
) -> None:
    """Train `network` in place, for some `epochs` or else for some `seconds`.

    Either way the learning rate runs through its whole cycle, so that a control which is given a
    length of time ends as well settled as the network that it is compared with.
    """
    keep_freed_memory()
    module, device, dtype = network.module.train(), network.device, fastest_dtype(network.device)
    if (device.type, dtype) == ("cpu", torch.float32):
        speed_up_convolutions(module)
    (optimizer,) = make_optimizers(module, _RECIPE, dtype)
    started, done = time.perf_counter(), 0.0
    with seeded(lessons.seed):
        for step, (pixels, labels) in enumerate(lessons.batches(network.preprocessing), 1):
            with torch.no_grad():
                images = layer(network.as_batch(pixels)) if layer else network.as_batch(pixels)
            with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                logits = module(images).float()
            targets = torch.from_numpy(labels).to(device)
            loss = cross_entropy(logits, targets, label_smoothing=_RECIPE.label_smoothing)
            if not loss.isfinite():
                raise Diverged("the loss stopped being finite while fine-tuning")
            module.zero_grad()
            loss.backward()
            for group in optimizer.param_groups:
                group["lr"] = _RECIPE.lr * rate_factor(_RECIPE, int(done * _TICKS), _TICKS)
            optimizer.step()
            if epochs:
                done = step / (epochs * lessons.steps_per_epoch)
            else:
                done = min((time.perf_counter() - started) / (seconds or math.ulp(0)), 1)
            on_progress(Progress(int(done * _TICKS), _TICKS, f"loss {loss.item():.3f}"))
            if done >= 1:
                break
    module.zero_grad()
    module.eval()
