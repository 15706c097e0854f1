"""Array types, and the few operations on runs of equal values that several packages need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Floats32 = NDArray[np.float32]
type Ints = NDArray[np.intp]
type Bools = NDArray[np.bool_]


def changes(*columns: NDArray[Any]) -> Bools:
    """True in the first row, and wherever any column differs from the row before."""
    changed = np.zeros(len(columns[0]), dtype=bool)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return changed


def run_index(starts_run: Bools) -> Ints:
    """Number each row by the run it is in, from 0."""
    return np.cumsum(starts_run, dtype=np.intp) - 1


def nearest(ascending: Floats, values: Floats) -> Ints:
    """The index of the entry closest to each value; a tie goes to the lower one."""
    return np.searchsorted((ascending[1:] + ascending[:-1]) / 2, values)
