"""Sharpening an estimate with statistics that have mean zero."""

from __future__ import annotations

import numpy as np

from censreg.formula.design import Design
from censreg.numerics.sandwich import group_sums
from censreg.typing import Array, Value


def sharpen(
    design: Design, influence: Array, statistics: Array, leverage: Value = 0.0
) -> tuple[Array, Array]:
    """Subtract from an estimate its regression on the statistics.

    `influence` and `statistics` hold each row's share of the estimate's error and of
    the statistics. In large samples the variance can only fall. Returns the shift, and
    the new influence, enlarged for the `leverage` of the estimate and of the regression.
    """
    totals = statistics.sum(axis=0)
    centred = statistics - np.outer(design.weights, totals / design.weights.sum())
    units = [influence, centred, design.weights[:, None]]
    if design.groups is not None:
        units = [group_sums(values, design.groups) for values in units]
        units[2] /= np.maximum(np.bincount(design.groups), 1)[:, None]
    # Dividing by one power of the weight makes a weight of two the same as a repeated row.
    outcome, regressors, unit_weights = units
    scaled = regressors / np.where(unit_weights > 0, unit_weights, 1)
    inverse = _pseudo_inverse(scaled.T @ regressors)
    slopes = inverse @ (scaled.T @ outcome)
    own = np.einsum("nq,nq->n", scaled @ inverse, regressors)
    own = own if design.groups is None else own[design.groups]
    residual = (influence.T / (1 - leverage) - slopes.T @ centred.T) / (1 - np.minimum(own, 0.9))
    return -totals @ slopes, residual.T


def _pseudo_inverse(gram: Array) -> Array:
    scale = np.sqrt(np.diag(gram))
    scale = np.where(scale > 1e-9 * scale.max(initial=0), scale, np.inf)
    return np.linalg.pinv(gram / scale / scale[:, None], 1e-9, True) / scale / scale[:, None]
