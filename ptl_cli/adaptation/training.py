"""Training a pose locator on its own leftover errors."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.nn.utils import fuse_conv_bn_eval
from torch.optim import AdamW, Optimizer

from ptl_cli.adaptation.examples import ExampleMaker, Examples
from ptl_cli.layers.locator import PoseLocator, pose_errors
from ptl_cli.networks.hardware import fastest_dtype
from ptl_cli.networks.optimizers import Muon
from ptl_cli.progress import OnProgress, Progress

_NEW_EXAMPLES = 48  # in each step
_RATE, _MUON_RATE, _WEIGHT_DECAY = 2e-3, 0.02, 0.02
_WARM_UP = 0.03  # of the steps
_GATE_WEIGHT = 0.1
_FREE = 0.8


def train_locator(
    locator: PoseLocator, maker: ExampleMaker, looks: int, steps: int, on_progress: OnProgress
) -> None:
    """Each example stays for `looks` steps, and starts each from the estimate of the one before."""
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
            sources, poses, is_angled, is_cropped = map(torch.cat, zip(*recent, strict=True))
            estimates = torch.cat([starts, estimates.detach()])[: len(sources)]
            with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                estimates, log_odds, doubts = locator(sources, estimates)
            errors = pose_errors(estimates, poses, is_cropped * _FREE)
            gate_loss = binary_cross_entropy_with_logits(log_odds, is_angled)
            locator.zero_grad()
            (
                errors.mean()
                + _GATE_WEIGHT * gate_loss
                + 0.5 * (doubts - errors.detach()).square().mean()
            ).backward()
            for group, rate in rates:
                group["lr"] = rate * min((step + 1) / (_WARM_UP * steps), 1 - step / steps)
            for optimizer in optimizers:
                optimizer.step()
            error += (errors[-_NEW_EXAMPLES:].mean().item() - error) / min(step + 1, 100)
            on_progress(Progress(step + 1, steps, f"pose error {error / 2:.1%} of the side"))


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
