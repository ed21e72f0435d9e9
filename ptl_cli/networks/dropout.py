"""Dropout whose random numbers do not cost more than the convolutions around it."""

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 2**16


class Dropout(nn.Dropout):
    """torch draws a CPU mask one number at a time. This cuts it from a block of random bits."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 0 < self.p < 1):
            return super().forward(input)
        bits = np.random.SFC64(int(torch.randint(2**62, ())))  # so torch's seed still decides
        draws = bits.random_raw(input.numel() // 4 + 1).view(np.uint16)
        kept = torch.from_numpy((draws >= round(self.p * _LEVELS)).view(np.uint8))
        mask = kept.as_strided(input.shape, torch.empty_like(input, device="meta").stride())
        return input * mask.to(input.dtype).div_(1 - self.p)
