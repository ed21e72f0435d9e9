"""The fast paths that go below Python: numba kernels, SIMD, borrowed threads and the allocator.

Importing this package is free, and importing most of its modules loads numba.
"""

import os


def is_enabled() -> bool:
    """Whether the fast paths may run. `PTL_NATIVE=0` leaves the work to torch and OpenCV."""
    return os.environ.get("PTL_NATIVE") != "0"
