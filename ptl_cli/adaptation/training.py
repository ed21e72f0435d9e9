"""Training a pose locator on its own leftover errors."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss
from torch.nn.utils import fuse_conv_bn_eval
from torch.optim import AdamW, Optimizer

from ptl_cli.adaptation.examples import ExampleMaker, Examples
from ptl_cli.layers.locator import Look, PoseLocator, pose_errors
from ptl_cli.networks.hardware import fastest_dtype
from ptl_cli.networks.optimizers import Muon
from ptl_cli.networks.training import Diverged
from ptl_cli.progress import OnProgress, Progress

_NEW_EXAMPLES = 48  # in each step
_RATE, _MUON_RATE, _WEIGHT_DECAY = 2e-3, 0.02, 0.02
_WARM_UP = 0.03  # of the steps
_ODDS_WEIGHT, _DOUBT_WEIGHT = 0.1, 0.5  # in the loss, beside the pose error
_CROP_LEEWAY = 0.8  # not 1, or nothing would hold a crop's position and scale at all
_STEPS_AVERAGED = 100  # for the error that progress reports


def train_locator(
    locator: PoseLocator, maker: ExampleMaker, looks: int, steps: int, on_progress: OnProgress
) -> None:
    """Train `locator` in place, for that many `steps` on the examples that `maker` draws.

    An example stays in the batch for `looks` steps, and each of them starts from the estimate of
    the one before. So the locator learns to correct the errors that it really makes.
    """
    device, dtype = maker.device, fastest_dtype(maker.device)
    recent: deque[Examples] = deque(maxlen=looks)
    starts = torch.eye(3, device=device).expand(_NEW_EXAMPLES, 3, 3)
    estimates, error = starts[:0], 0.0
    with _batch_normalised(locator):
        optimizers = _optimizers(locator, dtype)
        rates = [(group, group["lr"]) for one in optimizers for group in one.param_groups]
        for step in range(steps):
            new = maker.draw(_NEW_EXAMPLES)
            recent.appendleft(new._replace(images=locator.source(new.images)))
            batch = Examples(*map(torch.cat, zip(*recent, strict=True)))
            with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                look = locator(batch.images, torch.cat([starts, estimates])[: len(batch.images)])
            loss, errors = _loss_and_errors(look, batch)
            locator.zero_grad()
            loss.backward()
            for group, rate in rates:
                group["lr"] = rate * min((step + 1) / (_WARM_UP * steps), 1 - step / steps)
            for optimizer in optimizers:
                optimizer.step()
            estimates, latest = look.estimates.detach(), errors[-_NEW_EXAMPLES:].mean().item()
            if not math.isfinite(latest):
                raise Diverged("the locator's error stopped being finite; try narrower angles")
            error += (latest - error) / min(step + 1, _STEPS_AVERAGED)
            on_progress(Progress(step + 1, steps, f"pose error {error / 2:.1%} of the side"))


def _loss_and_errors(look: Look, batch: Examples) -> tuple[Tensor, Tensor]:
    errors = pose_errors(look.estimates, batch.poses, batch.is_cropped * _CROP_LEEWAY)
    odds_loss = binary_cross_entropy_with_logits(look.log_odds, batch.is_angled)
    doubt_loss = mse_loss(look.doubts, errors.detach())
    return errors.mean() + _ODDS_WEIGHT * odds_loss + _DOUBT_WEIGHT * doubt_loss, errors


@contextmanager
def _batch_normalised(locator: PoseLocator) -> Iterator[None]:
    """Batch norm follows each convolution while it trains, and is then folded into its weights."""
    features = locator.features
    pairs = {
        place: (one, nn.BatchNorm2d(one.out_channels, device=one.weight.device))
        for place, one in enumerate(features)
        if isinstance(one, nn.Conv2d)
    }
    for place, (convolution, norm) in pairs.items():
        convolution.bias = None
        features[place] = nn.Sequential(convolution, norm)
    locator.to(memory_format=torch.channels_last)
    yield
    for place, (convolution, norm) in pairs.items():
        features[place] = fuse_conv_bn_eval(convolution.eval(), norm.eval())
    locator.zero_grad()
    locator.to(memory_format=torch.contiguous_format)


def _optimizers(locator: PoseLocator, dtype: torch.dtype) -> list[Optimizer]:
    _, *filters = (one for one in locator.parameters() if one.dim() == 4)
    others = [one for one in locator.parameters() if one not in set(filters)]
    return [
        AdamW(others, _RATE, weight_decay=0, fused=True),
        Muon(filters, _MUON_RATE, _WEIGHT_DECAY, dtype),
    ]
