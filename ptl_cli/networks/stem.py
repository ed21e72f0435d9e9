"""A faster input gradient for a backbone's first convolution, which a layer before it needs."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class StridedStem(nn.Conv2d):
    """The same weights and results. On the CPU, torch is slow to send a gradient back through a
    stride into three channels; as an ordinary convolution into twelve, it takes half the time."""

    def forward(self, input: Tensor) -> Tensor:
        is_even = input.shape[2] % 2 == input.shape[3] % 2 == 0
        if not (self.training and input.requires_grad and input.is_cpu and is_even):
            return super().forward(input)
        return _InputGradient.apply(super().forward(input.detach()), input, self.weight)


def speed_up_stem(backbone: nn.Module) -> None:
    """If it is like a ResNet's."""
    stem = next((module for module in backbone.modules() if isinstance(module, nn.Conv2d)), None)
    if type(stem) is not nn.Conv2d or stem.weight.shape[1:] != (3, 7, 7):
        return
    if (stem.stride, stem.padding, stem.dilation) == ((2, 2), (3, 3), (1, 1)):
        stem.__class__ = StridedStem


class _InputGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, output: Tensor, _: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(weight)
        context.mark_dirty(output)  # it is passed on, not copied
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        # Each of a 2 x 2 block's pixels meets its own quarter of the filter.
        flipped = functional.pad(context.saved_tensors[0], (1, 0, 1, 0)).flip(2, 3)
        quarters = functional.pixel_unshuffle(flipped, 2).unflatten(1, (3, 4)).flip(2).flatten(1, 2)
        blocks = functional.conv2d(gradient, quarters.transpose(0, 1).to(gradient.dtype), padding=2)
        return gradient, functional.pixel_shuffle(blocks[..., 1:, 1:], 2), None
