"""What the training of both shipped models shares: examples on disk, the loop and the export."""

import pickle
import time

import numpy as np
import torch
from torch import nn

from ptl_cli.networks.hardware import fastest_dtype
from ptl_cli.networks.optimizers import rate_factor

FIRST_SEED = 10**6  # benchmarks and tests draw their pictures below it
_SHARD = 1000  # examples in a file
_SAVE_EVERY = 200  # steps


def block(before, after, stride=1, dilation=1, kernel=3):
    padding = (kernel - 1) // 2 * dilation
    convolution = nn.Conv2d(before, after, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def generated(make_example, count, folder):
    """Return `count` results of `make_example(rng)`. They are kept in `folder` for the next run."""
    folder.mkdir(parents=True, exist_ok=True)
    examples = []
    for first in range(0, count, _SHARD):
        file = folder / f"{first:07}.pickle"
        if not file.exists():
            seeds = range(FIRST_SEED + first, FIRST_SEED + first + _SHARD)
            shard = [make_example(np.random.default_rng(seed)) for seed in seeds]
            file.write_bytes(pickle.dumps(shard))
        examples += pickle.loads(file.read_bytes())
    return examples


def fit(network, optimizers, training, steps, loss_of_batch, checkpoint):
    """Train for `steps`, going on from `checkpoint` if it exists.

    `loss_of_batch(rng, progress)` draws a batch and returns its loss. `progress` goes from 0 to 1.
    """
    parts, first, dtype = [network, *optimizers], 0, fastest_dtype()
    rates = [group["lr"] for optimizer in optimizers for group in optimizer.param_groups]
    if checkpoint.exists():
        first, *states = torch.load(checkpoint)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    groups = [group for optimizer in optimizers for group in optimizer.param_groups]
    losses = []
    for step in range(first, steps):
        with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
            loss = loss_of_batch(np.random.default_rng(step), step / steps)
        network.zero_grad()
        loss.backward()
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate * rate_factor(training, step, steps)
        for optimizer in optimizers:
            optimizer.step()
        losses.append(loss.item())
        if (step + 1) % _SAVE_EVERY == 0 or step + 1 == steps:
            unfinished = checkpoint.with_suffix(".part")
            torch.save([step + 1, *(part.state_dict() for part in parts)], unfinished)
            unfinished.replace(checkpoint)
            mean, seconds = np.mean(losses[-_SAVE_EVERY:]), time.process_time()
            print(f"step {step + 1}: loss {mean:.4f}, {seconds:.0f} CPU s", flush=True)


def export(network, input_shape, path):
    example = (torch.zeros(input_shape),)
    program = torch.onnx.export(network.eval(), example, opset_version=18, verbose=False)
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(path, external_data=False)
