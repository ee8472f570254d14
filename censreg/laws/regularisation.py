"""What keeps the covariates' effects in any law of X within reason."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from censreg.reading.censored import Censored
from censreg.typing import Array

#: Closed rows that settle a covariate's effect by themselves: for a common trait, and for a rare
#: one. A table of many rare levels needs the more, since chance makes one of them look extreme.
_ENOUGH_COMMON, _ENOUGH_RARE = 3, 25
#: A covariate is followed this share of its range beyond the rows that show its effect.
_MARGIN = 0.5
#: The standard deviation of the log of a unit exponential, which is a hazard model's error.
LOG_HAZARD_SD = 1.28


@dataclass(frozen=True, eq=False)
class Regularisation:
    """A prior for each effect that few rows inform, and fences past which no effect goes on.

    The prior SD of such an effect is about one SD of X. It fades out as closed rows accrue, so
    that a well-informed fit is the plain maximum of its likelihood.
    """

    #: For an index in SDs of X, the prior precision of each standardised coefficient.
    precision: Array
    #: The least and the greatest value at which each column is taken.
    fences: Array

    @classmethod
    def of(cls, x: Censored, z: Array, weights: Array) -> Regularisation:
        """Judge standardised covariates by the rows in which X has no open end."""
        closed = ~(x.open_below | x.right)
        closed = closed if closed.any() else np.ones(len(x), bool)
        fences = np.array([_fences(column, closed, weights) for column in z.T]).T
        found = [_precision(column, closed, weights) for column in np.clip(z, *fences).T[1:]]
        return cls(np.array([0.0, *found]), fences)

    def fenced(self, z: Array) -> Array:
        """The first columns of a design, held within their fences."""
        return np.clip(z, *self.fences[:, : z.shape[1]])


def _fences(column: Array, closed: Array, weights: Array) -> Array:
    seen = column[closed]
    if np.ptp(seen) == 0:
        seen = column
    fences = np.array([seen.min(), seen.max()]) + _MARGIN * np.ptp(seen) * np.array([-1, 1])
    if fences[0] <= column.min() and column.max() <= fences[1]:
        return fences
    # Where a covariate matters much, all the rows at one end of it are censored.
    bulk = np.quantile(column, [0.01, 0.99], weights=weights, method="inverted_cdf")
    low, high = min(seen.min(), bulk[0]), max(seen.max(), bulk[1])
    return np.array([low, high]) + _MARGIN * (high - low) * np.array([-1, 1])


def _precision(column: Array, closed: Array, weights: Array) -> float:
    # The rows that lack a trait sit at one end of its column.
    low, high = column == column.min(), column == column.max()
    carrying = weights * ~(low if weights @ low >= weights @ high else high)
    if not carrying.any():
        return 1.0
    share, total = carrying.sum() / weights.sum(), weights @ closed
    # The square of a typical step in it: one SD, or the jump to a rare level.
    step = 1.0 if share > 0.5 else 1 / (share * (1 - share))
    seen = column - (weights * closed) @ column / total
    rows = (weights * closed) @ (seen * seen) / step
    return float(step * max(1 - rows / np.clip(1 / share, _ENOUGH_COMMON, _ENOUGH_RARE), 0))
