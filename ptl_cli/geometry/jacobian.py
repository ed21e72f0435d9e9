"""How points move with a homography's 8 parameters, at the identity, and the motions among them."""

import numpy as np

_ENTRY = np.eye(8)  # the matrix's entries, row by row
_SHIFTS = [_ENTRY[2], _ENTRY[5]]
# Each row is a direction in which that motion may change the entries.
DIRECTIONS: dict[str, np.ndarray] = {
    "translation": np.array(_SHIFTS),
    "similarity": np.array([*_SHIFTS, _ENTRY[0] + _ENTRY[4], _ENTRY[3] - _ENTRY[1]]),
    "affine": _ENTRY[:6],
    "homography": _ENTRY,
}


def jacobian_along(
    x: np.ndarray, y: np.ndarray, across: np.ndarray, down: np.ndarray
) -> np.ndarray:
    """(8, ...): each parameter's motion of the points (x, y), dotted with (across, down).

    With an image's gradient as the vector, this is how the image changes with each parameter.
    """
    inward = -(across * x + down * y)
    return np.stack(
        [across * x, across * y, across, down * x, down * y, down, inward * x, inward * y]
    )


def from_parameters(parameters: np.ndarray) -> np.ndarray:
    """The identity, with 8 parameters added to its entries."""
    return np.eye(3) + np.append(parameters, 0).reshape(3, 3)


def fit_affine_motion(sources: np.ndarray, targets: np.ndarray, motion: str) -> np.ndarray:
    """The least-squares matrix between (n, 2) points, for any motion but a full homography."""
    ones, zeros = np.ones(len(sources)), np.zeros(len(sources))
    x, y = sources.T
    moves = np.hstack([jacobian_along(x, y, ones, zeros), jacobian_along(x, y, zeros, ones)])
    amounts = np.linalg.lstsq((DIRECTIONS[motion] @ moves).T, (targets - sources).T.ravel())[0]
    return from_parameters(amounts @ DIRECTIONS[motion])
