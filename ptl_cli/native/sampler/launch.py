"""From tensors to kernel calls, and back."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from ptl_cli.geometry.sampling import Sampling
from ptl_cli.native.compiling import compile_kernel
from ptl_cli.native.openmp import Team, run_shares
from ptl_cli.native.sampler import kernels
from ptl_cli.native.sampler.plan import Plan, make_plan
from ptl_cli.native.sampler.scratch import TeamScratch, team_scratch

_compiled: dict[tuple[Any, ...], Callable[..., None]] = {}


def forward(images: Tensor, matrices: Tensor, weight: Tensor | None, sampling: Sampling) -> Tensor:
    source = _flat(images)
    plan = _plan(images, source, matrices, weight, sampling)
    output = new_output(images, matrices, weight, sampling.size)
    mix = plan.mix_blocks(_by_view(weight, plan))
    scratch = team_scratch(plan, wants_images=False)
    _run(kernels.forward, plan, scratch, (_flat(output), source), _float64(matrices), mix)
    return output


def backward(
    to_output: Tensor,
    images: Tensor,
    matrices: Tensor,
    weight: Tensor | None,
    sampling: Sampling,
    wants_images: bool,
) -> list[Tensor]:
    """The gradients to the images (empty unless wanted), the matrices and the weight."""
    source = _flat(images)
    plan = _plan(images, source, matrices, weight, sampling)
    copies = plan.job.stripes if wants_images else 0
    to_stripes = np.empty((0, 0, 0, 0), plan.dtype)
    if wants_images:
        to_images = new_like(images, (copies * len(source), *images.shape[1:]))
        to_stripes = _flat(to_images).reshape(copies, *source.shape)
        if copies > 1 and plan.job.shares < plan.job.blocks * copies:
            to_images.zero_()  # a share with several stripes of a block fills only one's copy

    mix = plan.mix_blocks(_by_view(weight, plan).swapaxes(1, 2))
    scratch = team_scratch(plan, wants_images)
    tensors = _flat(to_output), source, to_stripes
    _run(kernels.backward, plan, scratch, tensors, _float64(matrices), mix)

    # The shares' sums are added in a fixed order, so results repeat exactly.
    to_matrices, to_mix = scratch.by_share.to_matrices.sum(0), scratch.by_share.to_mix.sum(0)
    to_weight = plan.mix_by_view(to_mix).swapaxes(0, 1).reshape(plan.channels, -1, 1, 1)
    if copies > 1:
        by_stripe = to_images.unflatten(0, (copies, -1))
        to_images = torch.add(by_stripe[0], by_stripe[1], out=new_like(images, images.shape))
        for stripe in by_stripe[2:]:
            to_images += stripe
    return [
        to_images if wants_images else images.new_empty(0),
        torch.from_numpy(to_matrices).to(matrices.dtype),
        torch.from_numpy(np.ascontiguousarray(to_weight)),
    ]


def new_output(images: Tensor, matrices: Tensor, weight: Tensor | None, size: Any) -> Tensor:
    channels = images.shape[1] * (matrices.shape[1] if weight is None else 1)
    return new_like(images, (images.shape[0], channels, *size))


def new_like(images: Tensor, shape: tuple[int, ...]) -> Tensor:
    if images.stride(1) == 1 and images.shape[1] > 1:
        return torch.empty(
            shape, dtype=images.dtype, device="cpu", memory_format=torch.channels_last
        )
    return images.new_empty(shape)


def _plan(
    images: Tensor, source: np.ndarray, matrices: Tensor, weight: Tensor | None, sampling: Sampling
) -> Plan:
    mixes, threads = weight is not None, torch.get_num_threads()
    return make_plan(images.shape, source.dtype, matrices.shape, mixes, sampling, threads)


def _flat(tensor: Tensor) -> np.ndarray:
    """(images, channels, pixels): a view, for contiguous and channels-last tensors alike."""
    array = tensor.numpy(force=True)
    return array.reshape(*array.shape[:2], -1)


def _float64(matrices: Tensor) -> np.ndarray:
    return np.ascontiguousarray(matrices.numpy(force=True), np.float64)


def _by_view(weight: Tensor | None, plan: Plan) -> np.ndarray:
    if weight is None:
        return np.empty((0, plan.channels, plan.channels), plan.dtype)
    return weight.numpy(force=True).reshape(plan.channels, -1, plan.channels).swapaxes(0, 1)


def _run(
    function: Callable[..., None],
    plan: Plan,
    scratch: TeamScratch,
    tensors: tuple[np.ndarray, ...],
    *contiguous: np.ndarray,
) -> None:
    key = function, plan.dtype, plan.order, plan.lanes
    rest = (*contiguous, scratch.first, scratch.stride, plan.job, plan.order, plan.lanes)
    if key not in _compiled:
        strided = [numba.typeof(tensor).copy(layout="A") for tensor in tensors]
        arguments = numba.types.Tuple([*strided, *map(numba.typeof, rest)])
        signature = numba.typeof(Team(0, 1)), arguments
        _compiled[key] = compile_kernel(function, signature, "the PT layer's kernels")
    run_shares(_compiled[key], (*tensors, *rest), plan.job.shares)
