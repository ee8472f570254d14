"""Statistics with mean zero, from a Cox model of when rows are censored.

If censoring is independent of X and Y given Z, then among the rows still followed at any time,
who is censored next has nothing to do with the outcome.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from censreg.design.design import Covariates
from censreg.errors import ConvergenceError
from censreg.laws.clock import FollowUp, fixed_by
from censreg.laws.steps.cox import StepLaw
from censreg.numerics.distributions import expit
from censreg.numerics.partial_likelihood import PartialLikelihood
from censreg.numerics.risk_sets import RiskSets
from censreg.outcomes.base import least_squares
from censreg.typing import Array


@dataclass(frozen=True, eq=False)
class Martingales:
    """The Cox model, once for each way to read rows that left at about a censoring time."""

    readings: list[PartialLikelihood]

    @classmethod
    def of(cls, follow: FollowUp, covariates: Covariates, weights: Array) -> Martingales | None:
        """None if the covariates fix the censoring time, which leaves nothing to chance."""
        event, z = follow.informative, covariates.matrix
        if fixed_by(follow.earliest[follow.censored], z[follow.censored]):
            return None
        strata = _bands(follow, z, weights)
        early = RiskSets(follow.earliest, event, weights, strata=strata)
        try:
            first = StepLaw(early, covariates, tolerance=1.0).partial
        except ConvergenceError:
            return None
        if not follow.ambiguous:
            return cls([first])
        late = RiskSets(follow.latest, event, weights, strata=strata)
        return cls([first, PartialLikelihood(late, first.covariates, first.coefficients)])

    @property
    def depletion(self) -> Array:
        """At each step, minus the log of the share of its band that is still followed, less one."""
        sets = self.readings[0].sets
        sizes = np.bincount(np.asarray(sets.strata), sets.weights)[sets.step_strata]
        return -np.log(np.maximum(sets.at_risk(sets.weights) / sizes, 0.03)) - 1

    def scores(self, rows: Array, times: Array, which: Array) -> list[Array]:
        """Each row's share of the statistics, shaped (rows, statistics), for each reading.

        A statistic is one of the functions of the row, times the function of time that `which`
        picks for it.
        """
        found = []
        for partial in self.readings:
            sets, z = partial.sets, partial.covariates
            centres = partial.mean(rows) * times[which]
            scores = rows * partial.integral(times)[which] - partial.integral(centres)
            if len(z):
                # Remove what fitting the Cox model has already used up.
                exposure = partial.weighted_risk * sets.exposure(times * partial.jumps)
                overlap = (rows * exposure[which]) @ z.T - (
                    centres * sets.deaths
                ) @ partial.centres.T
                scores -= (
                    overlap @ np.linalg.pinv(-partial.hessian, 1e-9, True) @ partial.scores().T
                )
            found.append(scores.T)
        return found


def _bands(follow: FollowUp, z: Array, weights: Array) -> Array:
    """Bands of the combination of covariates that best predicts X.

    Within a band the outcome's residual says almost nothing about Z, so the statistics
    keep their mean of zero however wrong the Cox model for censoring is.
    """
    count = int(np.clip(np.sqrt(weights @ follow.informative / 25), 1, 20))
    if z.shape[1] == 1 or count == 1:
        return np.zeros(len(z), int)
    index = z[:, 1]
    if z.shape[1] > 2 and not follow.censored.all():
        seen = RiskSets(follow.earliest, ~follow.censored, weights)
        residuals = PartialLikelihood(seen, z.T[:0], np.empty(0)).residuals / weights
        index = z @ least_squares(z, residuals, weights)
    # Cuts set by the mean and spread, unlike quantiles, need no sort and split no ties.
    scores = standardised(index[None], weights)[0]
    return np.minimum(count * expit(1.4 * scores), count - 1).astype(int)


def standardised(values: Array, weights: Array) -> Array:
    """Each row of a matrix with mean zero and variance one; a constant one becomes zero."""
    centred = values - (values @ weights / weights.sum())[:, None]
    spread = np.sqrt(centred**2 @ weights / weights.sum())[:, None]
    return centred / np.where(spread > 1e-12 * np.abs(values).max(), spread, np.inf)
