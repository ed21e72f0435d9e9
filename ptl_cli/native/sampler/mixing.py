"""The mix and its gradients, on tiles that are already in the cache.

BLAS would repack these small, thin matrices on every call, and start threads inside ours.
With images in the lanes, a view's `mix` is (output planes, input planes). With channels in the
lanes it is (output planes, input channels * lanes): each plane's own column of squares.
"""

import numpy as np

from ptl_cli.native.compiling import helper
from ptl_cli.native.sampler.plan import Job
from ptl_cli.native.squares import add_outer, load_square, store_square, zero_square
from ptl_cli.native.vectors import Constant, load, store, total, zeros


@helper
def apply_mix(
    result: np.ndarray,
    mix: np.ndarray,
    tile: np.ndarray,
    count: int,
    adds: bool,
    job: Job,
    lanes: Constant,
) -> None:
    """Set `result` to the mixed `tile`, or add that to it. `count` is a multiple of the lanes."""
    width = len(lanes)
    if job.images_in_lanes:
        four = lanes + lanes + lanes + lanes  # independent sums hide the latency of each
        for at in range(0, count * width, len(four)):
            for output in range(len(result)):
                value = load(result[output], at, four) if adds else zeros(tile, four)
                for plane in range(len(tile)):
                    value += load(tile[plane], at, four) * mix[output, plane]
                store(result[output], at, value)
        return
    for output in range(len(result)):
        for at in range(0, count * width, width * width):
            square = load_square(result[output], at, lanes) if adds else zero_square(tile, lanes)
            for plane in range(len(tile)):
                for lane in range(width):
                    weights = load(mix[output], (plane * width + lane) * width, lanes)
                    square = add_outer(square, weights, tile[plane], at + lane, lanes)
            store_square(result[output], at, square)


@helper
def add_mix_gradient(
    to_mix: np.ndarray,
    to_mixed: np.ndarray,
    warped: np.ndarray,
    count: int,
    job: Job,
    lanes: Constant,
) -> None:
    width = len(lanes)
    for output in range(len(to_mixed)):
        incoming = to_mixed[output]
        for plane in range(len(warped)):
            if job.images_in_lanes:
                four = lanes + lanes + lanes + lanes
                dot = zeros(warped, four)
                for at in range(0, count * width, len(four)):
                    dot += load(incoming, at, four) * load(warped[plane], at, four)
                to_mix[output, plane] += total(dot)
            else:
                square = load_square(to_mix[output], plane * width * width, lanes)
                for at in range(0, count * width, width):
                    square = add_outer(square, load(incoming, at, lanes), warped[plane], at, (0,))
                store_square(to_mix[output], plane * width * width, square)
