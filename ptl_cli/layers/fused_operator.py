"""The fused kernels, as autograd and `torch.compile` see them."""

from typing import Any

import torch
from torch import Tensor

from ptl_cli.geometry.sampling import Sampling
from ptl_cli.layers.plain import sample_plain
from ptl_cli.native.sampler import launch


class FusedSample(torch.autograd.Function):
    """See `sampler.sample`. Eager calls skip the operators below, which cost more than a digit."""

    @staticmethod
    def forward(
        ctx: Any,
        sampling: Sampling,
        images: Tensor,
        matrices: Tensor,
        weight: Tensor | None,
    ) -> Tensor:
        ctx.save_for_backward(images, matrices, weight)
        ctx.sampling = sampling
        if torch.compiler.is_compiling():
            return torch.ops.ptl.sample(images, matrices, weight, *sampling)
        return launch.forward(images, matrices, weight, sampling)

    @staticmethod
    def backward(ctx: Any, to_output: Tensor) -> tuple[Tensor | None, ...]:
        images, matrices, weight = inputs = ctx.saved_tensors
        wanted = ctx.needs_input_grad[1:]
        # Gradients that are differentiated in their turn, or batched by vmap, need plain torch.
        if torch.is_grad_enabled() or _is_batched(to_output):
            return None, *_plain_gradients(to_output, inputs, wanted, ctx.sampling)
        if torch.compiler.is_compiling():
            gradients = torch.ops.ptl.sample_backward(
                to_output, images, matrices, weight, wanted[0], *ctx.sampling
            )
        else:
            gradients = launch.backward(
                to_output, images, matrices, weight, ctx.sampling, wanted[0]
            )
        return None, *(
            gradient if wants else None for gradient, wants in zip(gradients, wanted, strict=True)
        )


def _is_batched(tensor: Tensor) -> bool:
    return not torch.compiler.is_compiling() and not torch._C._has_storage(tensor)


def _plain_gradients(
    to_output: Tensor, inputs: tuple[Any, ...], wanted: tuple[bool, ...], sampling: Sampling
) -> list[Tensor | None]:
    differentiable = torch.is_grad_enabled()
    with torch.enable_grad():
        # Through aliases: a mere graph walk would also count paths from one input to another.
        aliases: list[Any] = [None if one is None else one.view_as(one) for one in inputs]
        output = sample_plain(aliases[0], aliases[1], sampling, aliases[2])
    sources = [alias for alias, wants in zip(aliases, wanted, strict=True) if wants]
    found = iter(torch.autograd.grad(output, sources, to_output, create_graph=differentiable))
    return [next(found) if wants else None for wants in wanted]


@torch.library.custom_op("ptl::sample", mutates_args=(), device_types="cpu")
def _sample(
    images: Tensor,
    matrices: Tensor,
    weight: Tensor | None,
    size: list[int],
    interpolation: str,
    alpha: float,
    padding: str,
) -> Tensor:
    return launch.forward(images, matrices, weight, _sampling(size, interpolation, alpha, padding))


@torch.library.custom_op("ptl::sample_backward", mutates_args=(), device_types="cpu")
def _sample_backward(
    to_output: Tensor,
    images: Tensor,
    matrices: Tensor,
    weight: Tensor | None,
    wants_images: bool,
    size: list[int],
    interpolation: str,
    alpha: float,
    padding: str,
) -> list[Tensor]:
    sampling = _sampling(size, interpolation, alpha, padding)
    return launch.backward(to_output, images, matrices, weight, sampling, wants_images)


@_sample.register_fake
def _sample_shape(
    images: Tensor, matrices: Tensor, weight: Tensor | None, size: Any, *_: Any
) -> Tensor:
    return launch.new_output(images, matrices, weight, size)


@_sample_backward.register_fake
def _gradient_shapes(
    _: Tensor, images: Tensor, matrices: Tensor, weight: Tensor | None, wants_images: bool, *__: Any
) -> list[Tensor]:
    channels = images.shape[1]
    return [
        launch.new_like(images, images.shape) if wants_images else images.new_empty(0),
        matrices.new_empty(matrices.shape),
        images.new_empty((channels, 0 if weight is None else weight.shape[1], 1, 1)),
    ]


def _sampling(size: list[int], *choices: Any) -> Sampling:
    return Sampling((size[0], size[1]), *choices)
