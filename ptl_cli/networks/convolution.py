"""3 x 3 convolutions with about a third of the multiplications (Lavin and Gray, 2016).

They are most of the work of training on a CPU that has no bfloat16.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from ptl_cli import native
from ptl_cli.native.winograd import LANES, Tiling, from_tiles, to_tiles

_POINTS = (0, 1, -1, 2, -0.5)  # and infinity. These round the least
_STEPS = (2, 3, 4)  # outputs along a tile's side, which has two more inputs
_FEWEST_TILES = 64  # that repay transforming the filters
_VALUES_AT_A_TIME = 2**23  # in the tiles, which are over twice the size of their maps


class WinogradConv(nn.Conv2d):
    """The same weights, and in training the same results to within rounding."""

    def forward(self, input: Tensor) -> Tensor:
        tiling = _tiling(input.shape[2], input.shape[3], int(self.padding[0]))
        repays = len(input) * tiling.down * tiling.across >= _FEWEST_TILES
        if not (self.training and repays and input.dtype == torch.float32):
            return super().forward(input)
        output = _Convolve.apply(input, self.weight, tiling)
        return output if self.bias is None else output + self.bias[:, None, None]


def speed_up_convolutions(network: nn.Module) -> None:
    """For training on the CPU in float32."""
    for module in network.modules():
        if type(module) is nn.Conv2d and _is_plain(module) and native.is_enabled():
            module.__class__ = WinogradConv


def _is_plain(conv: nn.Conv2d) -> bool:
    shape = conv.kernel_size, conv.stride, conv.dilation, conv.groups, conv.padding_mode
    is_dense = shape == ((3, 3), (1, 1), (1, 1), 1, "zeros") and conv.padding in ((0, 0), (1, 1))
    channels = conv.in_channels, conv.out_channels
    return is_dense and max(channels) > LANES and not any(one % LANES for one in channels)


class _Transforms(NamedTuple):
    inputs: Tensor
    filters: Tensor  # for both axes at once
    outputs: Tensor


class _Convolve(torch.autograd.Function):
    """Within the tiles, it is one matrix product for each of their entries."""

    @staticmethod
    def forward(context: Any, input: Tensor, weight: Tensor, tiling: Tiling) -> Tensor:
        context.tiling, transforms = tiling, _transforms(tiling.step)
        filters = _filters(weight, transforms)
        sides = (side + 2 * tiling.padding - 2 for side in input.shape[2:])
        output = _new_maps(len(input), len(weight), *sides)
        for maps, result in _parts(tiling, input, output):
            tiles = to_tiles(maps, transforms.inputs, tiling)
            from_tiles(result, tiles @ filters, transforms.outputs, tiling._replace(padding=0))
        context.save_for_backward(input, filters, tiles if len(maps) == len(input) else None)
        return output

    @staticmethod
    @once_differentiable
    def backward(context: Any, to_output: Tensor) -> tuple[Tensor, Tensor, None]:
        (input, filters, kept), tiling = context.saved_tensors, context.tiling
        transforms, to_input = _transforms(tiling.step), _new_maps(*input.shape)
        to_filters = torch.empty_like(filters)
        parts = _parts(tiling, input, to_input, to_output)
        for number, (maps, to_maps, to_result) in enumerate(parts):
            tiles = to_tiles(maps, transforms.inputs, tiling) if kept is None else kept
            to_products = to_tiles(to_result, transforms.outputs, tiling._replace(padding=0))
            to_filters.baddbmm_(tiles.mT, to_products, beta=min(number, 1))
            from_tiles(to_maps, to_products @ filters.mT, transforms.inputs, tiling)
        to_weight = (transforms.filters.T @ to_filters.flatten(1)).view(3, 3, *filters.shape[1:])
        return to_input, to_weight.permute(3, 2, 0, 1), None


def _filters(weight: Tensor, transforms: _Transforms) -> Tensor:
    """(entries, input channels, output channels)."""
    by_tap = weight.permute(2, 3, 1, 0)
    return (transforms.filters @ by_tap.reshape(9, -1)).view(-1, *by_tap.shape[2:])


def _new_maps(*shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu", memory_format=torch.channels_last)


def _parts(tiling: Tiling, *batches: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """A few images of each at a time, as (n, H, W, C)."""
    values = _entries(tiling) * sum(batch.shape[1] for batch in (batches[0], batches[-1]))
    count = max(_VALUES_AT_A_TIME // values, torch.get_num_threads())
    return zip(*(batch.permute(0, 2, 3, 1).split(count) for batch in batches), strict=True)


def _tiling(height: int, width: int, padding: int) -> Tiling:
    """The cheapest for an input of that size."""
    down, across = (side + 2 * padding - 2 for side in (height, width))
    tilings = (
        Tiling(one, math.ceil(down / one), math.ceil(across / one), padding) for one in _STEPS
    )
    return min(tilings, key=_entries)


def _entries(tiling: Tiling) -> int:
    return tiling.down * tiling.across * (tiling.step + 2) ** 2


@cache
def _transforms(step: int) -> _Transforms:
    """Those of a product of polynomials by their values at some points, transposed."""
    points = torch.tensor(_POINTS[: step + 1], dtype=torch.float64, device="cpu")

    def values(terms: int) -> Tensor:
        powers = torch.vander(points, terms, increasing=True)
        return torch.cat([powers, torch.eye(terms).to(points)[-1:]])

    inputs, filters = values(step + 2).inverse().T, torch.kron(values(3), values(3))
    return _Transforms(inputs.float(), filters.float(), values(step).float())
