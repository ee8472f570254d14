"""Sampling weights."""

from __future__ import annotations

import pandas as pd

from censreg.errors import DataError, which_rows
from censreg.reading.cells import read_numbers
from censreg.typing import Array


def read_weights(column: pd.Series, labels: pd.Index) -> Array:
    """Weights as floats, refusing negative ones."""
    values = read_numbers(column, labels)
    if (values < 0).any():
        raise DataError(
            f"Negative values are not weights, but {column.name!r} is negative in "
            f"{which_rows(values < 0, labels)}. Correct those rows, or remove them."
        )
    return values


def weight_unit(weights: Array) -> float:
    """What to divide weights by, so that they sum to the amount of data.

    That amount sets the size of flexible models. Small whole numbers are left to count
    as repeated rows; any other weights have no natural scale.
    """
    repeats = weights.mean() <= 10 and not (weights % 1).any()
    return 1.0 if repeats else float(weights.mean())
