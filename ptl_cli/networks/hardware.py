"""Getting the most from the CPU that training runs on."""

import ctypes
import platform

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's names
_KEPT_BYTES = 2**30


def fastest_dtype() -> torch.dtype:
    """bfloat16 only where the CPU has instructions for it: emulated, it is slower than float32."""
    native = torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available()
    return torch.bfloat16 if native else torch.float32


def keep_freed_memory() -> None:
    """For the rest of the process. glibc would return each step's feature maps to the system,
    and faulting them in again costs as much as a convolution."""
    if platform.libc_ver()[0] == "glibc":
        for setting in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, _KEPT_BYTES)
