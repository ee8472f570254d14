"""Conditional means under Cox and Kaplan-Meier laws, with the steps summed exactly."""

from __future__ import annotations

import numpy as np
import pandas as pd

from censreg.design.design import Covariates, Design
from censreg.errors import OptionError
from censreg.laws.fitted import Expectation, Functions
from censreg.laws.steps.cox import StepLaw, Strata
from censreg.laws.steps.curves import CurveLaw, MeanLaw, thinned
from censreg.laws.steps.tails import TimeScale
from censreg.numerics.factors import Nodes
from censreg.reading.censored import Censored
from censreg.typing import Array


class CoxLaw(CurveLaw):
    """Cox's model for X, with Breslow's baseline."""

    name, product_limit = "Cox", False

    def fit(self, covariates: Covariates) -> None:
        self.law = law = (
            StepLaw(self.sets, covariates, True) if self.product_limit else self.cox(covariates)
        )
        self.cumulative = law.cumulative
        self._ends, self.times = thinned(self.sets.times, law.partial.jumps)
        self._sums = _BodySums(self, np.log(law.risk(covariates.matrix)))

    @property
    def table(self) -> pd.DataFrame:
        """The log hazard ratios."""
        return self.law.table

    def hazards(self, z: Array) -> Array:
        return np.outer(self.cumulative[self._ends + 1], self.law.risk(z))

    def final_hazard(self, z: Array) -> Array:
        # A curve that reaches zero still needs a hazard for a new row beyond its end.
        drops = self.law.drops
        total = self.cumulative[-1] if drops[-1] < 25 else self.cumulative[-2] + 1
        return total * self.law.risk(z)

    def mass_beyond(self, x: Censored, z: Array, weights: Array) -> float:
        steps = 0 if self.entry is None else self.sets.steps_until(self.entry, None)
        spent = (self.cumulative[-1] - self.cumulative[steps]) * self.law.risk(z)
        return float(np.average(np.exp(-spent), weights=weights))

    def mean(self, x: Censored, z: Array) -> Array:
        rows = np.flatnonzero(~x.exact)
        lower, upper = (ends[rows] for ends in self.axis.bounds(x))
        if not len(rows) or (upper < np.inf).any():
            return super().mean(x, z)
        z = self.regularisation.fenced(z[rows])
        risk, final = self.law.risk(z), self.final_hazard(z)
        steps, start = self.sets.steps_until(lower, None), np.maximum(lower, self.end)
        if self.axis.logged:
            points, shares = self.tail.nodes(start, upper, final)
            beyond = np.einsum("kp,kp->p", self.axis.value(points), shares)
        else:
            beyond = self.axis.value(self.tail.mean(start, upper, final))
        sums = self._sums if self._sums.covers(np.log(risk)) else _BodySums(self, np.log(risk))
        reaching = np.exp(-risk * (self.cumulative[-1] - self.cumulative[steps]))
        means = x.lower.copy()
        means[rows] = sums.floor + sums.at(steps, np.log(risk)) + reaching * (beyond - sums.floor)
        return np.clip(means, x.lower, x.upper)


class _BodySums:
    """For a row that has passed j steps: the sum of (value - floor) * mass over the later ones.

    That takes O(steps) for each hazard ratio, so it is worked out at a few Chebyshev points
    in the log ratio and interpolated, or at the ratios themselves if they are few.
    """

    def __init__(self, law: CoxLaw, logs: Array) -> None:
        self.low, self.high = logs.min(), logs.max()
        count, self.points = (
            int(min(16 + 5 * (self.high - self.low), 64)),
            np.unique(logs[:500].round(12)),
        )
        self.listed = len(self.points) <= count and np.isin(logs.round(12), self.points).all()
        if not self.listed:
            angles = np.pi * (np.arange(count) + 0.5) / count
            self.points = (self.low + self.high) / 2 + (self.high - self.low) / 2 * np.cos(angles)
            self.barycentric = (-1.0) ** np.arange(count) * np.sin(angles)
        values = law.axis.value(law.sets.times)
        self.floor = values.min()
        self.table = np.zeros((len(self.points), len(law.cumulative)))
        for row, risk in zip(self.table, np.exp(self.points)):
            before = risk * law.cumulative[:-1]
            terms = (values - self.floor) * -np.expm1(-risk * law.law.drops)
            if before[-1] < 600:
                survival = np.exp(-before)
                row[:-1] = np.cumsum((terms * survival)[::-1])[::-1] / survival
            else:
                logs = np.log(terms + 1e-300) - before
                row[:-1] = np.exp(np.logaddexp.accumulate(logs[::-1])[::-1] + before)

    def covers(self, logs: Array) -> bool:
        if self.listed:
            return bool(np.isin(logs.round(12), self.points).all())
        return bool(self.low <= logs.min() and logs.max() <= self.high)

    def at(self, steps: Array, logs: Array) -> Array:
        if self.listed:
            return self.table[np.searchsorted(self.points, logs.round(12)), steps]
        sums = np.empty(len(steps))
        for start in range(0, len(steps), 4000):
            part = slice(start, start + 4000)
            gaps = logs[part] - self.points[:, None]
            weights = self.barycentric[:, None] / np.where(gaps == 0, 1e-100, gaps)
            sums[part] = np.einsum("kp,kp->p", weights, self.table[:, steps[part]]) / weights.sum(
                axis=0
            )
        return sums


class _KaplanMeier(CoxLaw):
    name, product_limit = "Kaplan-Meier", True


class KaplanMeierLaw(MeanLaw):
    """A Kaplan-Meier curve, with its own tail, in each stratum of the covariates."""

    name = "Kaplan-Meier"

    def __init__(
        self, x: Censored, covariates: Covariates, weights: Array, tail: str | None
    ) -> None:
        self.strata = Strata(covariates, self.name, "x_formula (or covariates)")
        self.laws = [
            _KaplanMeier(x.take(rows), covariates.take(rows), weights[rows], tail)
            for rows in self._members(covariates.matrix)
        ]
        self.description = self.laws[0].description

    def _members(self, z: Array) -> list[Array]:
        codes = self.strata.of(z)
        return [np.flatnonzero(codes == code) for code in range(len(self.strata))]

    def mean(self, x: Censored, z: Array) -> Array:
        means = x.lower.copy()
        for law, rows in zip(self.laws, self._members(z)):
            means[rows] = law.mean(x.take(rows), z[rows])
        return means

    def mass_beyond(self, x: Censored, z: Array, weights: Array) -> float:
        pairs = zip(self.laws, self._members(z))
        masses = [
            law.mass_beyond(x.take(r), z[r], weights[r]) * weights[r].sum() for law, r in pairs
        ]
        return float(sum(masses) / weights.sum())

    def average(
        self, design: Design, functions: Functions, count: int, gradients: bool = False
    ) -> Expectation:
        found = Expectation.blank(count, len(design), None)
        for law, rows in zip(self.laws, self._members(design.covariates["x"].matrix)):

            def own(nodes: Nodes, rows: Array = rows) -> list[Array]:
                return list(functions(Nodes(rows[nodes.rows], nodes.natural, nodes.positive)))

            found.values[:, rows] = law.average(design.take(rows), own, count).values
        return found


class CondiS(MeanLaw):
    """Wang and others' CondiS: a Kaplan-Meier curve joined by lines, and cut at the last time.

    With a `regressor` it is CondiS-X, which refits the filled values to the flag and covariates.
    """

    def __init__(
        self,
        x: Censored,
        covariates: Covariates,
        weights: Array,
        tail: str | None,
        regressor: object = None,
    ) -> None:
        if tail not in (None, "drop"):
            raise OptionError("CondiS stops at the last value, so its tail can only be 'drop'.")
        self.name = "CondiS" if regressor is None else "CondiS-X"
        self.description = self.name + (
            f", with {type(regressor).__name__}" if regressor is not None else ""
        )
        self.axis, self.regressor = TimeScale.of(x, self.name), None
        sets = self.axis.risk_sets(x, weights)
        survival = StepLaw.kaplan_meier(sets).survival
        self.times = np.concatenate([[0], sets.times, [sets.time.max()]])
        self.survival = np.concatenate([[1], survival, survival[-1:]])
        # Each straight piece spreads its mass evenly, and what is left lies at the last time.
        self.values = self.axis.value(self.times)
        pieces = -np.diff(self.survival) * (self.values[1:] + self.values[:-1]) / 2
        self.later = np.append(np.cumsum(pieces[::-1])[::-1], 0) + survival[-1] * self.values[-1]
        if regressor is not None:
            from sklearn.base import clone

            options = {} if (weights == 1).all() else {"sample_weight": weights}
            filled = self.mean(x, covariates.matrix)
            self.regressor = clone(regressor).fit(
                self._features(x, covariates.matrix), filled, **options
            )

    @staticmethod
    def _features(x: Censored, z: Array) -> Array:
        return np.column_stack([x.exact, z[:, 1:]])

    def _beyond(self, time: Array) -> tuple[Array, Array]:
        """The mass past each time, and its sum of values."""
        held = np.clip(time, 0, self.times[-1])
        after = np.minimum(np.searchsorted(self.times, held, "right"), len(self.times) - 1)
        mass = np.interp(held, self.times, self.survival)
        own = (mass - self.survival[after]) * (self.axis.value(held) + self.values[after]) / 2
        inside = time < self.times[-1]
        return mass * inside, (own + self.later[after]) * inside

    def mean(self, x: Censored, z: Array) -> Array:
        if self.regressor is not None:
            return np.clip(self.regressor.predict(self._features(x, z)), x.lower, x.upper)
        near, far = self.axis.bounds(x)
        mass, total = np.subtract(self._beyond(near), self._beyond(far))
        means = np.divide(total, mass, out=x.recorded.copy(), where=mass > 1e-12)
        return np.clip(means, x.lower, x.upper)

    def mass_beyond(self, x: Censored, z: Array, weights: Array) -> float:
        return float(self.survival[-1])
