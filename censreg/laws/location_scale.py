"""Laws under which t is a linear index plus a scaled error."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from censreg.design.design import Covariates
from censreg.errors import OptionError
from censreg.laws.base import Law
from censreg.numerics import distributions
from censreg.numerics.derivatives import Density, Derivatives, central_differences
from censreg.numerics.distributions import Standard, locate_and_scale
from censreg.numerics.quadrature import integrate
from censreg.reading.censored import Censored
from censreg.typing import Array, Value

_GRID = 0.05 * np.sinh(np.linspace(-14, 14, 401))


class LocationScaleLaw(Law):
    """t = index + scale * u, for an error u with a density that you write.

    Subclass it, set `positive` if t is log X, and write `logpdf`. Name any shape
    parameters in `shapes`, with starting values; each may be any real number.
    Tails, means and derivatives are then worked out for you.

    Examples
    --------
    >>> from scipy import stats
    >>> class LogStudent(LocationScaleLaw):
    ...     positive = True
    ...     shapes = {"log_df": 2.0}
    ...     def logpdf(self, u, log_df):
    ...         return stats.t.logpdf(u, np.exp(log_df))
    >>> LogStudent().shape_names
    ('sigma', 'log_df')
    """

    shapes: ClassVar[dict[str, float]] = {}
    #: False fixes the scale at one.
    free_scale = True

    @abstractmethod
    def logpdf(self, u: Value, *shapes: Value) -> Value:
        """Log density of the error, with its constant."""

    def logpdf_derivatives(self, u: Value, *shapes: Value) -> Derivatives:
        """Derivatives of `logpdf` in u and the shapes; override it for speed."""
        return central_differences(self.logpdf, [u, *shapes])

    def initial_shapes(self, spread: float) -> list[float]:
        """Starting shapes, given the standard deviation of t about its index."""
        return list(self.shapes.values())

    @property
    def shape_names(self) -> tuple[str, ...]:
        return ("sigma",) * self.free_scale + tuple(self.shapes)

    def report(self, shapes: Array) -> Array:
        return np.concatenate([np.exp(shapes[: self.free_scale]), shapes[self.free_scale :]])

    def split(self, parameters: Sequence[Value]) -> tuple[Value, Value, Sequence[Value]]:
        """Location, log scale and shapes."""
        if self.free_scale:
            return parameters[0], parameters[1], parameters[2:]
        return parameters[0], 0.0, parameters[1:]

    def error_mean(self, low: Array, high: Array, scale: Value, *shapes: Value) -> Array:
        """The mean of exp(scale * u) between bounds on u, or of u for a law on the whole line."""
        return np.full(len(low), np.nan)

    def mean(self, lower: Array, upper: Array, parameters: Sequence[Value]) -> Array:
        location, log_scale, shapes = self.split(parameters)
        scale = np.exp(log_scale)
        low, high = (lower - location) / scale, (upper - location) / scale
        # In a narrow interval the closed forms are differences of nearly equal numbers.
        mean = np.where(high - low > 1e-3, self.error_mean(low, high, scale, *shapes), np.nan)
        return np.exp(location) * mean if self.positive else location + scale * mean

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        location, log_scale, shapes = self.split(parameters)
        return self.logpdf((value - location) * np.exp(-log_scale), *shapes) - log_scale

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        location, log_scale, shapes = self.split(parameters)
        u = (value - location) * np.exp(-log_scale)
        inner = self.logpdf_derivatives(u, *shapes)
        return locate_and_scale(inner, u, np.exp(log_scale), 1, self.free_scale)

    def adapted(self, x: Censored, covariates: Covariates, weights: Array) -> Law:
        if type(self).__module__.startswith("censreg."):
            return self
        shapes, whole = self.initial_shapes(1.0), np.array([np.inf])
        with np.errstate(all="ignore"):
            guess = (np.array([-5.0]), np.array([5.0]))
            rule = integrate(lambda _, u: self.logpdf(u, *shapes), -whole, whole, guess)
        if not abs(rule.log_integral[0]) < 1e-3:
            raise OptionError(
                f"The density of the {self.name} law integrates to "
                f"{np.exp(rule.log_integral[0]):.4g}, not 1. Include its constant in logpdf."
            )
        return self

    def start(self, t: Array, z: Array, weights: Array) -> Array:
        weighted = z.T * weights
        coefficients = np.linalg.lstsq(weighted @ z, weighted @ t, rcond=None)[0]
        spread = np.sqrt(np.average((t - z @ coefficients) ** 2, weights=weights))
        # Bounds that are all alike say nothing of the spread.
        spread = spread if spread > 1e-9 * np.abs(t).max() else 1.0
        shapes = self.initial_shapes(spread)
        mass = np.cumsum(np.exp(self._table(shapes)) * np.gradient(_GRID))
        low, middle, high = np.interp(np.array([0.16, 0.5, 0.84]) * mass[-1], mass, _GRID)
        scale = 2 * spread / (high - low) if self.free_scale else 1.0
        coefficients[0] -= scale * middle
        return np.array([*coefficients, *[np.log(scale)] * self.free_scale, *shapes])

    def span(
        self, lower: Array, upper: Array, parameters: Sequence[Value], reach: float
    ) -> tuple[Array, Array]:
        location, log_scale, shapes = self.split(parameters)
        scale, table = np.exp(log_scale), self._table(shapes)
        # The highest log density at or before each point, and at or after it.
        before, after = np.maximum.accumulate(table), np.maximum.accumulate(table[::-1])
        level = np.full(len(lower), before[-1])
        if (lower > -np.inf).any():
            level = np.interp((lower - location) / scale, _GRID, after[::-1])
        if (upper < np.inf).any():
            level = np.minimum(level, np.interp((upper - location) / scale, _GRID, before))
        # Only the side on which a row's density falls depends on the row.
        first, last = (
            np.interp(before[-1] - reach if open_ended.all() else level - reach, envelope, grid)
            for open_ended, envelope, grid in (
                (upper == np.inf, before, _GRID),
                (lower == -np.inf, after, _GRID[::-1]),
            )
        )
        start = np.maximum(lower, location + scale * first)
        stop = np.minimum(upper, location + scale * last)
        lost = ~(start < stop)
        if lost.any():
            near = np.clip(location, lower, upper)
            start = np.where(lost, np.maximum(lower, near - scale), start)
            stop = np.where(lost, np.minimum(upper, near + scale), stop)
        return start, stop

    def _table(self, shapes: Sequence[Value]) -> Array:
        with np.errstate(all="ignore"):
            return np.fmax(self.logpdf(_GRID, *shapes), -1e200)


@dataclass(frozen=True)
class _Tail:
    law: StandardLaw
    above: bool

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        location, log_scale, _ = self.law.split(parameters)
        return self.law.error.log_tail((value - location) * np.exp(-log_scale), self.above)

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        location, log_scale, _ = self.law.split(parameters)
        u = (value - location) * np.exp(-log_scale)
        slope, bend = self.law.error.tail_slopes(u, self.above)
        inner = Derivatives([slope], {(0, 0): bend})
        return locate_and_scale(inner, u, np.exp(log_scale), 0, self.law.free_scale)


class StandardLaw(LocationScaleLaw):
    """A law whose error has closed forms."""

    error: ClassVar[Standard]

    def logpdf(self, u: Value, *shapes: Value) -> Value:
        return self.error.logpdf(u)

    def logpdf_derivatives(self, u: Value, *shapes: Value) -> Derivatives:
        slope, bend = self.error.slopes(u)
        return Derivatives([slope], {(0, 0): bend})

    def tail(self, above: bool) -> Density:
        return _Tail(self, above)


class Normal(StandardLaw):
    """X is normal, with mean the index and standard deviation `sigma`."""

    error = distributions.NORMAL
    index_meaning = "mean of X"

    def error_mean(self, low: Array, high: Array, scale: Value, *shapes: Value) -> Array:
        return distributions.truncated_normal_mean(low, high)


class LogNormal(StandardLaw):
    """log X is normal, with mean the index and standard deviation `sigma`."""

    error, positive = distributions.NORMAL, True
    index_meaning = "mean of log X"

    def error_mean(self, low: Array, high: Array, scale: Value, *shapes: Value) -> Array:
        tilted = self.error.log_between(low - scale, high - scale)
        return np.exp(scale**2 / 2 + tilted - self.error.log_between(low, high))


class _ShapedByScale(StandardLaw):
    """A positive law whose `shape` is one over the scale of log X."""

    positive = True
    index_meaning = "log scale"

    @property
    def shape_names(self) -> tuple[str, ...]:
        return ("shape",) * self.free_scale

    def report(self, shapes: Array) -> Array:
        return np.exp(-shapes)


class Weibull(_ShapedByScale):
    """P(X > x) = exp(-(x / scale) ** shape), the index being the log of the scale."""

    error = distributions.SMALLEST_EXTREME

    def error_mean(self, low: Array, high: Array, scale: Value, *shapes: Value) -> Array:
        return distributions.truncated_gamma_moment(1.0, scale, np.exp(low), np.exp(high))


class Exponential(Weibull):
    """The Weibull law with shape one."""

    free_scale, takes_zero = False, True


class LogLogistic(_ShapedByScale):
    """P(X > x) = 1 / (1 + (x / scale) ** shape), the index being the log of the scale."""

    error = distributions.LOGISTIC

    def error_mean(self, low: Array, high: Array, scale: Value, *shapes: Value) -> Array:
        if scale >= 1:
            return np.where(high == np.inf, np.inf, np.nan)
        a, b, ends = 1 + scale, 1 - scale, np.array([low, high])
        below, above = (
            special.betainc(a, b, special.expit(ends)),
            special.betainc(b, a, special.expit(-ends)),
        )
        share = np.where(low > 0, above[0] - above[1], below[1] - below[0])
        return special.beta(a, b) * share / np.exp(self.error.log_between(low, high))
