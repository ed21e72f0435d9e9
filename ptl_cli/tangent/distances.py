"""The three distances in closed form, from inner products. All are sums of squares.

With the gap g = y - x and orthonormal bases P and Q, a distance is |g|^2 less what moves along the
planes take off it, and that needs only Pg, Qg and PQ'. Pairs lie along the last axes.
"""

import numpy as np

from ptl_cli.parallel import slices
from ptl_cli.tangent.options import Variant
from ptl_cli.tangent.planes import Planes

RIDGE = 1e-3  # on the two moves' squared lengths; where the planes coincide, they have no bound
# As shares of the points' squared lengths: where float32 has too few digits left, and float64 none.
_FEW_DIGITS, _NO_DIGITS = 4e-3, 1e-13
_GATHERED_VALUES = 2**15
_LISTED_COST = 16  # of a pair by itself, over one in a matrix product in float64


def between_all(first: Planes, second: Planes, variant: Variant) -> np.ndarray:
    """(n, m), by matrix products: in float32. Close pairs are done again, with more digits."""
    squares, lengths = _by_products(first, second, variant)
    close = squares < _FEW_DIGITS * lengths
    rows, columns = (np.flatnonzero(close.any(axis=axis)) for axis in (1, 0))
    if 0 < np.count_nonzero(close) * _LISTED_COST < len(rows) * len(columns):  # as on a diagonal
        rows, columns = close.nonzero()
        squares[close] = between_listed(first, second, rows, columns, variant)
    elif len(rows):
        precise, lengths = _by_products(first.precise(rows), second.precise(columns), variant)
        squares[np.ix_(rows, columns)] = np.where(precise > _NO_DIGITS * lengths, precise, 0)
    return squares


def between_listed(
    first: Planes, second: Planes, rows: np.ndarray, columns: np.ndarray, variant: Variant
) -> np.ndarray:
    """For the pairs (rows[i], columns[i]). Here the gap itself can be taken, so float32 will do."""
    parts = []
    for part in slices(len(rows), _GATHERED_VALUES // first.vectors.shape[2]):
        ours = first.vectors.swapaxes(0, 1)[rows[part]]
        theirs = second.vectors.swapaxes(0, 1)[columns[part]]
        ours[:, 0] = theirs[:, 0] = theirs[:, 0] - ours[:, 0]
        parts.append(theirs @ ours.mT)
    products = np.ascontiguousarray(np.moveaxis(np.concatenate(parts), 0, -1))
    taken = _taken_off(products[0, 1:], products[1:, 0], products[1:, 1:], variant)
    return np.maximum(products[0, 0] - taken, 0)


def _by_products(first: Planes, second: Planes, variant: Variant) -> tuple[np.ndarray, np.ndarray]:
    """The distances, and the squared lengths that their rounding errors grow with."""
    lengths = first.own[0, :, None] + second.own[0]
    stacked = first.vectors.reshape(-1, first.vectors.shape[2])
    partners = second.vectors if variant == "two-sided" else second.vectors[:1]
    products = (stacked @ partners.mT).reshape(len(partners), -1, *lengths.shape)

    along_first = products[0, 1:]
    along_first -= first.own[1:, :, None]
    along_second = products[1:, 0] if variant == "two-sided" else first.points @ second.bases.mT
    np.subtract(second.own[1:, None], along_second, out=along_second)
    squares = lengths - 2 * products[0, 0]
    squares -= _taken_off(along_first, along_second, products[1:, 1:], variant)
    return squares, lengths


def _taken_off(
    along_first: np.ndarray, along_second: np.ndarray, cosines: np.ndarray, variant: Variant
) -> np.ndarray:
    """From Pg, Qg and QP'."""
    if variant == "one-sided":
        return _dot(along_first, along_first)
    if variant == "mean":
        return (_dot(along_first, along_first) + _dot(along_second, along_second)) / 2
    # The second plane's move has a closed form, which leaves a small system for the first's.
    damping = 1 + RIDGE
    right = damping * along_first - np.einsum("ij...,i...->j...", cosines, along_second)
    both = _dot(along_second, along_second) + _inverse_form(cosines, damping**2, right)
    return both / damping


def _inverse_form(cosines: np.ndarray, diagonal: float, right: np.ndarray) -> np.ndarray:
    """r'(dI - C'C)^-1 r, by a Cholesky factorisation of all pairs at once, a row at a time."""
    count = len(right)
    factor = np.empty((count, count + 1, *right.shape[1:]), right.dtype)  # with r as a last column
    for i in range(count):
        row = factor[i, i:]
        np.einsum("k...,kj...->j...", -cosines[:, i], cosines[:, i:], out=row[:-1])
        row[0] += diagonal
        row[-1] = right[i]
        row -= np.einsum("k...,kj...->j...", factor[:i, i], factor[:i, i:])
        row[1:] /= np.sqrt(row[0])
    return _dot(factor[:, -1], factor[:, -1])


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("k...,k...->...", first, second)
