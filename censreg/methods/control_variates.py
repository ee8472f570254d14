"""Control variates: a more precise estimate, from statistics that have mean zero."""

from __future__ import annotations

import sys

import numpy as np

from censreg.design.design import Design
from censreg.numerics.sandwich import Sampling, group_sums
from censreg.typing import Array

#: The regression is fitted to whole clusters, and needs this many for each slope.
_CLUSTERS_PER_STATISTIC = 20
#: A statistic that rests on fewer rows than this would be fitted to their noise.
_FEWEST_ROWS = 3


def affordable(sampling: Sampling) -> int:
    """How many statistics the clusters can support."""
    return int(min(sampling.df + 1, sys.maxsize) // _CLUSTERS_PER_STATISTIC)


def effective_count(columns: Array, weights: Array) -> Array:
    """The number of equal rows that would spread each column's sum of squares as evenly."""
    squares = columns * columns
    return (weights @ squares) ** 2 / np.maximum(weights @ (squares * squares), 1e-300)


def add_controls(
    design: Design, sampling: Sampling, influence: Array, statistics: Array
) -> tuple[Array, Array, Array]:
    """Subtract from an estimate its regression on the statistics.

    `influence` and `statistics` hold each row's share of the estimate's error and of
    the statistics. In large samples the variance can only fall. Returns the shift; the new
    influence, enlarged for the leverage of the regression; and the regression's slopes.
    """
    totals, codes = statistics.sum(axis=0), sampling.units
    centred = statistics - np.outer(design.weights, totals / design.weights.sum())
    units = [influence, centred, design.weights[:, None]]
    if codes is not None:
        units = [group_sums(values, codes) for values in units]
        units[2] /= np.maximum(np.bincount(codes), 1)[:, None]
    # Dividing by one power of the weight makes a weight of two the same as a repeated row.
    outcome, regressors, unit_weights = units
    scaled = regressors / np.where(unit_weights > 0, unit_weights, 1)
    scaled *= effective_count(scaled, unit_weights[:, 0]) >= _FEWEST_ROWS
    inverse = _pseudo_inverse(scaled.T @ (scaled * unit_weights))
    slopes = inverse @ (scaled.T @ outcome)
    own = np.einsum("nq,nq->n", scaled @ inverse, regressors)
    own = own if codes is None else own[codes]
    residual = (influence - centred @ slopes) / (1 - np.minimum(own, 0.9))[:, None]
    return -totals @ slopes, residual, slopes


def _pseudo_inverse(gram: Array) -> Array:
    scale = np.sqrt(np.diag(gram))
    scale = np.where(scale > 1e-9 * scale.max(initial=0), scale, np.inf)
    return np.linalg.pinv(gram / scale / scale[:, None], 1e-9, True) / scale / scale[:, None]
