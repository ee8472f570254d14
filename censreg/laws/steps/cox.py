"""Kaplan-Meier and Cox laws, which are step functions, with their influence functions."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from censreg.design.design import Covariates
from censreg.errors import OptionError, listing
from censreg.numerics.newton import inverse_information, maximize
from censreg.numerics.partial_likelihood import PartialLikelihood
from censreg.numerics.risk_sets import RiskSets, range_sums
from censreg.numerics.scaling import Scaling
from censreg.typing import Array, Value

#: A covariate with more distinct values than this is continuous.
MAX_LEVELS = 10
#: Keeps a coefficient finite when a group has no events, and moves any other by about
#: one part in 10**8 of its standard error.
_RIDGE = 1e-7


class Strata:
    """The combinations of some discrete covariates, numbered."""

    def __init__(self, covariates: Covariates, law: str, option: str) -> None:
        columns, names = covariates.matrix[:, 1:], covariates.scaling.names[1:]
        continuous = [n for n, c in zip(names, columns.T) if len(np.unique(c)) > MAX_LEVELS]
        if continuous:
            raise OptionError(
                f"The {law} law can only stratify on discrete covariates, but "
                f"{listing(continuous)} "
                f"is continuous. Use 'cox' or 'spline', or set {option}='1' to assume that it "
                "plays no part."
            )
        self.patterns = np.unique(self._keys(covariates.matrix))

    @staticmethod
    def _keys(z: Array) -> Array:
        # Irrational multipliers give each combination of levels its own sum.
        return (np.round(z, 9) * np.exp(np.sqrt(np.arange(2, z.shape[1] + 2)) % 1)).sum(axis=1)

    def __len__(self) -> int:
        return len(self.patterns)

    def of(self, z: Array) -> Array:
        """Each row's stratum."""
        codes = pd.Index(self.patterns.round(7)).get_indexer(self._keys(z).round(7))
        if (codes < 0).any():
            raise OptionError(
                f"{np.count_nonzero(codes < 0)} rows have a combination of covariates that the fit "
                "never saw, so a stratified law has no curve for them. Use 'cox' or 'spline'."
            )
        return codes


class _Ridged:
    def __init__(self, partial: PartialLikelihood, ridge: Array) -> None:
        b = partial.coefficients
        self.partial, self.value = partial, partial.value - ridge @ (b * b) / 2
        self.gradient = partial.gradient - ridge * b
        self.hessian = partial.hessian - np.diag(ridge)


class StepLaw:
    """A Cox model with Breslow's baseline or, given `strata` or no covariates, Kaplan-Meier.

    Its survival function is exp(-risk * sum of `drops`), over the steps passed. `shrinkage` is the
    prior precision of each coefficient.
    """

    def __init__(
        self,
        sets: RiskSets,
        covariates: Covariates,
        product_limit: bool = False,
        strata: Strata | None = None,
        tolerance: float = 1e-7,
        shrinkage: Value = 0.0,
    ) -> None:
        self.sets, self.strata, self.product_limit = sets, strata, product_limit
        self.scaling: Scaling = covariates.scaling
        columns = covariates.matrix[:, 1 : 1 if product_limit else None].T
        coefficients = np.zeros(len(columns))
        self._ridge = ridge = coefficients + _RIDGE + shrinkage
        if len(columns) and len(sets):
            found = maximize(
                lambda b: _Ridged(PartialLikelihood(sets, columns, b), ridge),
                coefficients,
                tolerance,
            )
            coefficients = found.params
        self.partial = PartialLikelihood(sets, columns, coefficients)
        self.drops = self.partial.jumps
        if product_limit:
            # The last step of a curve that reaches zero would be infinite.
            self.drops = -np.log1p(-np.minimum(self.drops, 1 - 1e-13))

    @classmethod
    def kaplan_meier(cls, sets: RiskSets) -> StepLaw:
        """One curve for all the rows."""
        return cls(sets, Covariates.of(np.empty((len(sets.time), 0)), []), product_limit=True)

    @property
    def survival(self) -> Array:
        """The baseline's chance of lasting past each step."""
        return np.exp(-self.cumulative[1:])

    @property
    def name(self) -> str:
        """What summaries call the law."""
        return "Kaplan-Meier" if self.product_limit else "Cox"

    @cached_property
    def covariance(self) -> Array:
        """The model-based covariance of the standardised coefficients."""
        return inverse_information(_Ridged(self.partial, self._ridge).hessian)

    @cached_property
    def coefficient_influence(self) -> Array:
        """Each row's share of the error in the standardised coefficients."""
        return self.partial.scores(self.covariance)

    @property
    def table(self) -> pd.DataFrame:
        """Log hazard ratios, with sandwich standard errors."""
        own = slice(1, 1 + len(self.partial.coefficients))
        spread, se = self.scaling.spread[own], np.linalg.norm(self.coefficient_influence, axis=0)
        columns = {"coef": self.partial.coefficients / spread, "std err": se / spread}
        return pd.DataFrame(columns, list(self.scaling.names[own]))

    def risk(self, z: Array) -> Array:
        """Each row's hazard ratio."""
        b = self.partial.coefficients
        return np.exp(z[:, 1 : 1 + len(b)] @ b)

    def steps(self, time: Array, z: Array, side: str = "right") -> tuple[Array | None, Array]:
        """The range of steps that each time has passed; with "left", not one that it is at."""
        if self.strata is None:
            return None, self.sets.steps_until(time, None, side)
        codes = self.strata.of(z)
        first = self.sets.steps_until(np.full(np.shape(time), -np.inf), codes)
        return first, self.sets.steps_until(time, codes, side)

    @cached_property
    def cumulative(self) -> Array:
        """The sum of `drops` over the first 0, 1, 2, ... steps."""
        return np.append(0, np.cumsum(self.drops))

    def _baseline(self, first: Array | None, last: Array) -> Array:
        return self.cumulative[last] - (0 if first is None else self.cumulative[first])

    def cumulative_hazard(self, steps: tuple[Array | None, Array], z: Array) -> Array:
        """Minus the log of the probability of surviving a range of steps."""
        return self._baseline(*steps) * self.risk(z)

    def hazard_influence(self, steps: tuple[Array | None, Array], z: Array, loads: Array) -> Array:
        """Each fitted row's influence on ``loads @ cumulative_hazard``, shaped (rows, loads)."""
        loads = loads * self.risk(z)
        on_drops = range_sums(*steps, loads, len(self.sets))
        b = self.partial.coefficients
        on_coefficients = (loads * self._baseline(*steps)) @ z[:, 1 : 1 + len(b)]
        return self.influence(on_drops, on_coefficients)

    def influence(self, on_drops: Array, on_coefficients: Array) -> Array:
        """Each fitted row's influence on quantities with these derivatives in the parameters."""
        partial = self.partial
        if self.product_limit:
            survive = 1 - partial.jumps
            on_drops = np.where(survive > 1e-12, on_drops / np.maximum(survive, 1e-12), 0)
        total = partial.integral(on_drops / partial.size).T
        if len(partial.coefficients):
            on_coefficients = on_coefficients - (on_drops * partial.jumps) @ partial.centres.T
            total += self.coefficient_influence @ on_coefficients.T
        return total
