"""The mix's matrix products, on tiles that are already in the cache.

BLAS would repack such small, thin matrices on every call, and start threads inside ours.
"""

import numpy as np

from ptl_cli.layers.fused.compiling import helper
from ptl_cli.layers.fused.vectors import Constant, load, store, total, zeros


@helper
def add_product(result: np.ndarray, left: np.ndarray, right: np.ndarray, lanes: Constant) -> None:
    """`result += left @ right`, where the columns are a whole number of vectors."""
    columns = result.shape[1]
    paired = columns - columns % (2 * len(lanes))
    # Two vectors of four rows are eight independent sums: enough to keep both FMA units busy.
    _add_columns(result, left, right, 0, paired, lanes + lanes)
    _add_columns(result, left, right, paired, columns, lanes)


@helper
def _add_columns(
    result: np.ndarray, left: np.ndarray, right: np.ndarray, start: int, stop: int, lanes: Constant
) -> None:
    rows, depth = left.shape
    for column in range(start, stop, len(lanes)):
        for four in range(rows // 4):
            row = 4 * four
            a = b = c = d = zeros(result, lanes)
            for k in range(depth):
                line = load(right, k, column, lanes)
                a += line * left[row, k]
                b += line * left[row + 1, k]
                c += line * left[row + 2, k]
                d += line * left[row + 3, k]
            store(result, row, column, load(result, row, column, lanes) + a)
            store(result, row + 1, column, load(result, row + 1, column, lanes) + b)
            store(result, row + 2, column, load(result, row + 2, column, lanes) + c)
            store(result, row + 3, column, load(result, row + 3, column, lanes) + d)
        for row in range(rows - rows % 4, rows):
            a = load(result, row, column, lanes)
            for k in range(depth):
                a += load(right, k, column, lanes) * left[row, k]
            store(result, row, column, a)


@helper
def add_row_dots(result: np.ndarray, left: np.ndarray, right: np.ndarray, lanes: Constant) -> None:
    """`result += left @ right.T`, where the rows are a whole number of vectors long."""
    last = len(right) - 1
    for row in range(len(left)):
        for first in range(0, len(right), 4):
            a = b = c = d = zeros(result, lanes)
            for k in range(0, left.shape[1], len(lanes)):
                line = load(left, row, k, lanes)
                a += line * load(right, first, k, lanes)
                b += line * load(right, min(first + 1, last), k, lanes)
                c += line * load(right, min(first + 2, last), k, lanes)
                d += line * load(right, min(first + 3, last), k, lanes)
            dots = total(a), total(b), total(c), total(d)
            for step in range(min(4, len(right) - first)):
                result[row, first + step] += dots[step]
