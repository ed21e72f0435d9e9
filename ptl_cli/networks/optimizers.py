"""Optimisers and their schedule."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from ptl_cli.networks.recipes import Training

_WARM_UP = 0.1  # of the steps
_MUON_RATE = 5  # times AdamW's
_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # Jordan et al.'s quintic, steepest at zero


def make_optimizers(
    module: nn.Module, training: Training, dtype: torch.dtype, new: Iterable[Tensor] = ()
) -> list[Optimizer]:
    """`dtype` is the cheapest that the hardware multiplies well. `new` may learn faster."""
    if training.optimizer == "adamw":
        return [AdamW(_backbone_groups(module, training, set(new)), training.lr, fused=True)]
    if training.optimizer == "adam":
        return [torch.optim.Adam(module.parameters(), training.lr, fused=True)]
    convolutions = {name: one for name, one in module.named_modules() if isinstance(one, nn.Conv2d)}
    spatial = {
        name: one.weight
        for name, one in convolutions.items()
        if one.kernel_size != (1, 1) and one.weight.requires_grad
    }
    first, *hidden, last = (one for name, one in spatial.items() if not name.startswith("pt_"))
    # As with the network's own, a layer's filters on the image itself are too few to gain.
    hidden += [one for name, one in spatial.items() if name.startswith("pt_") and one.shape[1] > 4]
    filters = {first, *hidden, last}
    groups: list[dict[str, Any]] = [
        {"params": [first, last], "weight_decay": training.weight_decay},
        {
            "params": [other for other in module.parameters() if other not in filters],
            "weight_decay": 0,
        },
    ]
    muon = Muon(hidden, training.lr * _MUON_RATE, training.weight_decay, dtype)
    return [AdamW(groups, training.lr, fused=True), muon]


def _backbone_groups(
    module: nn.Module, training: Training, new: set[Tensor]
) -> list[dict[str, Any]]:
    """Weight decay is for the backbone's own matrices and filters."""
    fast, decayed, plain = (list[Tensor]() for _ in range(3))
    for name, parameter in module.named_parameters():
        decays = parameter.dim() > 1 and not name.startswith("pt_")
        (fast if parameter in new else decayed if decays else plain).append(parameter)
    return [
        {"params": fast, "lr": training.lr * training.new_rate, "weight_decay": 0},
        {"params": decayed, "weight_decay": training.weight_decay},
        {"params": plain, "weight_decay": 0},
    ]


def rate_factor(training: Training, step: int, steps: int) -> float:
    """What the learning rates are multiplied by: for one cycle, a straight climb and descent."""
    if training.schedule == "constant":
        return 1.0
    return min((step + 1) / (_WARM_UP * steps), (steps - step) / ((1 - _WARM_UP) * steps), 1)


class Muon(Optimizer):
    """Momentum, with each update's singular values pushed towards 1 (Jordan et al., 2024).

    torch's own takes only matrices and always uses bfloat16, which many CPUs have to emulate.
    """

    def __init__(
        self, filters: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(filters, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                ahead = weight.grad.lerp(
                    state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM
                )
                by_filter = ahead.movedim(1, -1)  # flattens without a copy when channels are last
                update = _orthogonalised(by_filter.flatten(1).to(self.dtype)).view(by_filter.shape)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.movedim(-1, 1), alpha=group["lr"])


def _orthogonalised(matrix: Tensor) -> Tensor:
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix
