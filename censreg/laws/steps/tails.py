"""How a step-function law goes on past its last step."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from censreg.design.design import Covariates
from censreg.errors import NotApplicableError
from censreg.laws.clock import Clock
from censreg.laws.fitted import FittedLaw
from censreg.laws.location_scale import Weibull
from censreg.numerics.distributions import capped_exp
from censreg.numerics.risk_sets import RiskSets
from censreg.reading.censored import Censored
from censreg.typing import Array, Value

TAILS = ("weibull", "exponential", "drop")


@dataclass(frozen=True)
class TimeScale:
    """X as a positive, right-censored time.

    Left-censored positive values run down the log scale, so that no tail crosses zero.
    """

    sign: int
    logged: bool
    origin: float

    @classmethod
    def of(cls, x: Censored, law: str) -> TimeScale:
        """The axis of a one-sided column; refuses one that a step law cannot impute."""
        sign = Clock.of(x, f"The {law} law").sign
        limits, values = x.bound[~x.exact], x.bound[x.exact]
        if len(limits) and (sign * limits).min() >= (sign * values).max(initial=-np.inf):
            raise NotApplicableError(
                f"No value of {x.name} was seen beyond the limit at which it is censored, so a "
                f"step function such as the {law} law says nothing of the censored rows. Use "
                "x_model='spline' or a parametric law, which extrapolate."
            )
        logged = sign < 0 and bool(x.bound.min() > 0)
        times = sign * (np.log(x.bound) if logged else x.bound)
        natural_zero = sign > 0 and times.min() >= 0
        return cls(sign, logged, 0.0 if natural_zero else times.min() - 0.01 * np.ptp(times))

    def time(self, values: Value) -> Array:
        """Values or bounds of X as times."""
        with np.errstate(divide="ignore"):
            return (
                self.sign * (np.log(np.maximum(values, 0)) if self.logged else values) - self.origin
            )

    def value(self, time: Value) -> Array:
        """The inverse of `time`."""
        values = self.sign * (time + self.origin)
        return np.exp(values) if self.logged else values

    def bounds(self, x: Censored) -> tuple[Array, Array]:
        """Each row's bounds as times."""
        ends = self.time(x.lower), self.time(x.upper)
        return ends if self.sign > 0 else ends[::-1]

    def risk_sets(self, x: Censored, weights: Array) -> RiskSets:
        """The risk sets of being seen."""
        entry = None if x.entry is None else self.time(x.entry)
        return RiskSets(self.bounds(x)[0], x.exact, weights, entry)


class Tail:
    """A cumulative hazard of ``hazard * (t / end) ** shape`` past `end`; or none, for "drop"."""

    def __init__(
        self, kind: str, end: float, sets: RiskSets, entry: Array | None, hazard: Array
    ) -> None:
        self.kind, self.end, self.shape = kind, end, 1.0
        if kind != "weibull":
            return
        # The shape is that of the Weibull law which best fits all rows, among those that meet
        # each row's own curve at its end.
        relative = np.maximum(sets.time, 1e-9 * end) / end
        entered = np.zeros(len(relative)) if entry is None else np.maximum(entry, 0) / end
        events = sets.weights * sets.event
        logs, exposed = np.log(relative), sets.weights * hazard

        def loss(shape: float) -> float:
            spent = np.exp(shape * logs) - (0 if entry is None else entered**shape)
            return exposed @ spent - events.sum() * np.log(shape) - shape * (events @ logs)

        options = {"xatol": 1e-7}
        self.shape = optimize.minimize_scalar(loss, bounds=(0.1, 50), options=options).x

    def log_survival(self, time: Array, hazard: Array) -> Array:
        """The log chance of passing `time`, for a row that has reached the end."""
        beyond = np.maximum(time / self.end, 1)
        if self.kind == "drop":
            return np.where(time == np.inf, -np.inf, 0.0)
        return -hazard * (capped_exp(self.shape * np.log(beyond), 500.0) - 1)

    def mean(self, lower: Array, upper: Array, hazard: Array) -> Array:
        """The mean time between bounds that lie in the tail."""
        if self.kind == "drop":
            return lower
        blank = Covariates.of(np.empty((1, 0)), []).scaling
        vector = np.array([1.0, -np.log(self.shape)])
        law = FittedLaw(Weibull(), blank, vector, np.empty(0), np.empty(0), unit=self.end)
        return law.mean(
            Censored(lower, upper), (np.log(self.end) - np.log(hazard) / self.shape)[:, None]
        )

    def nodes(self, lower: Array, upper: Array, hazard: Array) -> tuple[Array, Array]:
        """Times and weights, shaped (nodes, rows), that average within bounds in the tail."""
        if self.kind == "drop":
            return lower[None], np.ones((1, len(lower)))
        start = hazard * capped_exp(self.shape * np.log(lower / self.end), 200.0)
        length = np.minimum(
            start * np.expm1(np.minimum(self.shape * np.log(upper / lower), 200)), 30
        )
        # Squaring crowds the nodes where the weight is.
        spent = length * _ROOTS**2
        weights = _WEIGHTS * _ROOTS * np.exp(-spent)
        return lower * (1 + spent / start) ** (1 / self.shape), weights / weights.sum(axis=0)


_ROOTS, _WEIGHTS = (values[:, None] for values in np.polynomial.legendre.leggauss(24))
_ROOTS = (_ROOTS + 1) / 2
