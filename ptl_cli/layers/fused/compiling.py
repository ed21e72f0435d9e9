"""How the kernels are compiled and cached."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",  # no test for zero before a division, which would stop vectorising
    "_nrt": False,  # kernels allocate nothing, so they need not count references to each slice
    "no_cfunc_wrapper": True,
}


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only kernels call. It may fuse multiplies and reorder sums, but knows NaN."""
    return numba.njit(
        function,
        no_cpython_wrapper=True,
        forceinline=True,
        fastmath={"contract", "reassoc"},
        **_OPTIONS,
    )


def compile_kernel(
    function: Callable[..., None], signature: tuple[Any, ...]
) -> Callable[..., None]:
    """Compile `function` for one signature, or load it from the disk cache."""
    # numba names the cache after the function, and would miss edits to helpers in other files.
    function.__qualname__ = f"{function.__name__}_{_source_digest()}"
    with event.install_listener("numba:compile", _Announcer()):
        try:
            kernel = numba.njit([signature], cache=True, **_OPTIONS)(function)
        except (RuntimeError, OSError):  # nowhere to write the cache
            kernel = numba.njit([signature], **_OPTIONS)(function)
    # Straight to the machine code: working out the types of tuples takes longer than small calls.
    return kernel.get_overload(signature)


class _Announcer(event.Listener):
    def on_start(self, _: event.Event) -> None:
        _announce()

    def on_end(self, _: event.Event) -> None:
        pass


@cache
def _announce() -> None:
    logging.getLogger(__name__).info(
        "Compiling the PT layer's kernels, which later runs will reuse"
    )


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]
