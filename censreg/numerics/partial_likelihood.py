"""Cox's partial likelihood, and the martingale integrals that go with it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from censreg.numerics.risk_sets import RiskSets
from censreg.typing import Array, Value


class PartialLikelihood:
    """The partial likelihood at one point; `covariates` has shape (columns, rows)."""

    def __init__(
        self, sets: RiskSets, covariates: Array, coefficients: Array, offset: Value = 0.0
    ) -> None:
        self.sets, self.covariates, self.coefficients = sets, covariates, coefficients
        self.index = coefficients @ covariates + offset
        #: Each row's hazard ratio, and that times its weight.
        self.risk = np.exp(self.index)
        self.weighted_risk = sets.weights * self.risk
        self.size = sets.at_risk(self.weighted_risk)
        #: Breslow's jumps in the baseline cumulative hazard.
        self.jumps = sets.deaths / self.size

    @cached_property
    def value(self) -> float:
        # Strata and entries make each size a difference of running sums, lost to rounding when
        # risks differ as much as they do on the way to an infinite coefficient.
        lost = self.sets.first is not None and (self.size < 1e-13 * self.weighted_risk.sum()).any()
        if lost or not np.isfinite(self.jumps**2).all():
            return -np.inf
        events = self.sets.weights * self.sets.event
        return float(events @ self.index - self.sets.deaths @ np.log(self.size))

    @cached_property
    def expected(self) -> Array:
        """Each row's weighted cumulative hazard."""
        return self.weighted_risk * self.sets.exposure(self.jumps)

    @cached_property
    def residuals(self) -> Array:
        """Weighted martingale residuals."""
        return self.sets.weights * self.sets.event - self.expected

    @cached_property
    def centres(self) -> Array:
        """The covariates' means over each risk set."""
        return self.mean(self.covariates)

    @property
    def gradient(self) -> Array:
        return self.covariates @ self.residuals

    @cached_property
    def hessian(self) -> Array:
        own = (self.covariates * self.expected) @ self.covariates.T
        return (self.centres * self.sets.deaths) @ self.centres.T - own

    def mean(self, values: Array) -> Array:
        """The mean of a value of each row over each risk set, weighted by risk."""
        return self.sets.at_risk(values * self.weighted_risk) / self.size

    def integral(self, per_step: Array) -> Array:
        """Each row's weighted integral of a function of time against its martingale."""
        compensator = self.sets.exposure(per_step * self.jumps)
        compensator *= self.weighted_risk
        return self.sets.at_event(per_step) * self.sets.weights - compensator

    def scores(self, projection: Array | None = None) -> Array:
        """Each row's share of the gradient, shaped (rows, columns), times `projection`."""
        parts = (self.covariates * self.residuals - self.integral(self.centres)).T
        return parts if projection is None else parts @ projection
