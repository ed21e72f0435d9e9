"""How numba kernels are compiled and cached."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.extending import register_jitable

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


def share_with_kernels(functions: Iterable[Callable[..., Any]]) -> None:
    """Lets kernels call these plain functions, and get the same bits as Python does."""
    for function in functions:
        register_jitable(error_model="numpy", _nrt=False, forceinline=True, fastmath=False)(
            function
        )


def compile_kernel(
    function: Callable[..., Any], signature: tuple[Any, ...], purpose: str
) -> Callable[..., Any]:
    """Compile `function` for one signature, or load it from the disk cache."""
    # numba names the cache after the function, and would miss edits to helpers in other files.
    digest = _source_digest(Path(function.__code__.co_filename).parent)
    function.__qualname__ = f"{function.__name__}_{digest}"
    with event.install_listener("numba:compile", _Announcer(purpose)):
        try:
            kernel = numba.njit([signature], cache=True, **_OPTIONS)(function)
        except (RuntimeError, OSError):  # nowhere to write the cache
            kernel = numba.njit([signature], **_OPTIONS)(function)
    # Straight to the machine code: working out the types of tuples takes longer than small calls.
    return kernel.get_overload(signature)


class _Announcer(event.Listener):
    def __init__(self, purpose: str) -> None:
        self.purpose = purpose

    def on_start(self, _: event.Event) -> None:
        _announce(self.purpose)

    def on_end(self, _: event.Event) -> None:
        pass


@cache
def _announce(purpose: str) -> None:
    logging.getLogger(__name__).info("Compiling %s, which later runs will reuse", purpose)


@cache
def _source_digest(folder: Path) -> str:
    """Hash the kernels in `folder`, the helpers here, and the geometry that kernels compile."""
    here = Path(__file__).parent
    shared = [here.parent / "geometry" / name for name in ("sampling.py", "warp_plan.py")]
    sources = sorted({*folder.glob("*.py"), *here.glob("*.py"), *shared})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]
