"""Choosing the device that training runs on, and its type of number."""

import os

import torch

from ptl_cli.errors import InputError

_CPU = torch.device("cpu")


def choose_device(name: str) -> torch.device:
    """From `auto`, or torch's name for one. Under torchrun, each process takes its own GPU."""
    counts = {
        "cuda": torch.cuda.device_count(),
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    present = [kind for kind, count in counts.items() if count]
    kind, _, number = (present[0] if name == "auto" else name).partition(":")
    number = number or (os.environ.get("LOCAL_RANK", "0") if kind == "cuda" else "0")
    if not number.isdecimal() or int(number) >= counts.get(kind, 0):
        raise InputError(f"--device {name} is not available here; there is {', '.join(present)}")
    if kind == "cuda":
        torch.cuda.set_device(int(number))
    return torch.device(kind)


def fastest_dtype(device: torch.device = _CPU) -> torch.dtype:
    """bfloat16 only where there are instructions for it: emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_library = device.type == "cpu" and torch.backends.mkldnn.is_available()
        native = has_library and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
