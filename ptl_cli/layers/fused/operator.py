"""The fused kernels as torch operators, which autograd and `torch.compile` both understand."""

from typing import Any

import torch
from torch import Tensor

from ptl_cli.layers.fused import launch
from ptl_cli.layers.plain import sample_plain
from ptl_cli.layers.sampling import Sampling

_SAMPLING = "SymInt[] size, str interpolation, float alpha, str padding"
_library = torch.library.Library("ptl", "DEF")
_library.define(f"sample(Tensor images, Tensor matrices, Tensor? weight, Tensor? bias, {_SAMPLING}) -> Tensor")
_library.define(
    "sample_backward(Tensor to_output, Tensor images, Tensor matrices, Tensor? weight,"
    f" bool wants_images, {_SAMPLING}) -> (Tensor, Tensor, Tensor)"
)


def _sampling(size: list[int], *choices: Any) -> Sampling:
    return Sampling((size[0], size[1]), *choices)


def _forward(
    images: Tensor, matrices: Tensor, weight: Tensor | None, bias: Tensor | None, *sampling: Any
) -> Tensor:
    return launch.forward(images, matrices, weight, bias, _sampling(*sampling))


def _forward_shape(
    images: Tensor, matrices: Tensor, weight: Tensor | None, _: Tensor | None, *sampling: Any
) -> Tensor:
    return launch.new_output(images, matrices, weight is not None, sampling[0])


def _backward(
    to_output: Tensor,
    images: Tensor,
    matrices: Tensor,
    weight: Tensor | None,
    wants_images: bool,
    *sampling: Any,
) -> tuple[Tensor, Tensor, Tensor]:
    return launch.backward(to_output, images, matrices, weight, _sampling(*sampling), wants_images)


def _backward_shapes(
    _: Tensor, images: Tensor, matrices: Tensor, weight: Tensor | None, wants_images: bool, *__: Any
) -> tuple[Tensor, Tensor, Tensor]:
    return (
        launch._new_like(images, (images.shape[0] if wants_images else 0, *images.shape[1:])),
        matrices.new_empty(matrices.shape),
        images.new_empty((images.shape[1], 0 if weight is None else weight.shape[1])),
    )


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4])
    ctx.sampling = _sampling(*inputs[4:])


def _gradients(ctx: Any, to_output: Tensor) -> tuple[Tensor | None, ...]:
    inputs, wanted = ctx.saved_tensors, ctx.needs_input_grad
    if torch.is_grad_enabled():  # the gradient will be differentiated in its turn
        _, pull_back = torch.func.vjp(
            lambda *given: sample_plain(*given, *[None] * (4 - len(given)), ctx.sampling),
            *[tensor for tensor in inputs if tensor is not None],
        )
        gradients = pull_back(to_output)
    else:
        gradients = torch.ops.ptl.sample_backward(to_output, *inputs[:3], wanted[0], *ctx.sampling)
        if inputs[3] is not None:
            gradients = (*gradients, to_output.sum((0, 2, 3)))
    return tuple(gradients[i] if i < len(gradients) and wanted[i] else None for i in range(len(wanted)))


_library.impl("sample", _forward, "CPU")
_library.impl("sample_backward", _backward, "CPU")
torch.library.register_fake("ptl::sample", _forward_shape, lib=_library)
torch.library.register_fake("ptl::sample_backward", _backward_shapes, lib=_library)
torch.library.register_autograd("ptl::sample", _gradients, setup_context=_remember, lib=_library)
