"""Turnbull's estimator: the nonparametric likelihood's maximum for any mix of bounds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from censreg.errors import ConvergenceError
from censreg.numerics.risk_sets import RiskSets, range_sums, step_sums
from censreg.reading.censored import Censored
from censreg.typing import Array


@dataclass(frozen=True)
class Curve:
    """Masses on intervals that do not overlap; where in its interval a mass lies is unknown."""

    lower: Array
    upper: Array
    mass: Array

    def survival(self, values: Array) -> Array:
        """The share above each value, counting a mass as above until its interval has ended."""
        return 1 - np.append(0, np.cumsum(self.mass))[np.searchsorted(self.upper, values, "right")]


def turnbull(x: Censored, weights: Array) -> Curve:
    """The distribution of X with no covariates. For one-sided censoring it is Kaplan-Meier's."""
    if x.side is not None:
        return _product_limit(x, weights)
    # At a tie an exact value opens first and closes next; an interval's open end comes last.
    values = np.concatenate([x.lower, x.upper])
    kinds = np.concatenate([np.where(x.exact, 0, 2), np.ones(len(x))])
    order = np.lexsort((kinds, values))
    closes = kinds[order] == 1
    innermost = np.append(False, closes[1:] & ~closes[:-1])
    passed = np.empty(len(values), int)
    passed[order] = np.cumsum(innermost)
    first, last = passed[: len(x)], passed[len(x) :]
    lower, upper = values[order][np.roll(innermost, -1)], values[order][innermost]
    entered = (
        None if x.entry is None else np.minimum(np.searchsorted(upper, x.entry, "right"), first)
    )
    mass, everything = np.full(len(upper), 1 / len(upper)), np.full(len(x), len(upper))
    for _ in range(20_000):
        counts = mass * range_sums(first, last, weights / step_sums(first, last, mass), len(mass))
        if entered is not None:
            # Each row stands for others like it that fell before its entry, unseen.
            counts += mass * range_sums(
                None, entered, weights / step_sums(entered, everything, mass), len(mass)
            )
        change, mass = np.abs(np.cumsum(counts / counts.sum() - mass)).max(), counts / counts.sum()
        if change < 2e-6:
            return Curve(lower, upper, mass)
    raise ConvergenceError(f"Turnbull's estimate for {x.name} did not settle.")


def _product_limit(x: Censored, weights: Array) -> Curve:
    sign = 1 if x.side == "right" else -1
    sets = RiskSets(sign * x.bound, x.exact, weights, x.entry)
    survival = np.cumprod(np.maximum(1 - sets.deaths / sets.at_risk(weights), 0))
    mass = -np.diff(survival, prepend=1, append=0)
    near, far = np.append(sets.times, (sign * x.bound).max()), np.append(sets.times, np.inf)
    return Curve(near, far, mass) if sign > 0 else Curve(-far[::-1], -near[::-1], mass[::-1])
