"""Standard distributions in logs, stable far into both tails."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from censreg.numerics.derivatives import Derivatives
from censreg.typing import Value

LOG_ROOT_2PI = 0.5 * np.log(2 * np.pi)


def capped_exp(value: Value, cap: float = 300.0) -> Value:
    """The exponential, held where its square still fits in a float."""
    # Looking for a large value is several times quicker than clipping every one.
    return np.exp(value if np.max(value, initial=0) <= cap else np.minimum(value, cap))


def log_expit(value: Value) -> Value:
    """Log of the logistic function; several times quicker than SciPy's on large arrays."""
    return np.minimum(value, 0) - np.log1p(np.exp(-np.abs(value)))


def expit(value: Value) -> Value:
    """The logistic function."""
    return 1 / (1 + capped_exp(-value))


def log_difference(larger: Value, smaller: Value) -> Value:
    """log(exp(larger) - exp(smaller))."""
    return larger + np.log(-np.expm1(smaller - larger))


class Standard(ABC):
    """A distribution with no parameters, and closed forms for its tails."""

    @abstractmethod
    def logpdf(self, u: Value) -> Value:
        """Log density."""

    @abstractmethod
    def slopes(self, u: Value) -> tuple[Value, Value]:
        """First and second derivative of the log density."""

    @abstractmethod
    def logsf(self, u: Value) -> Value:
        """Log probability above `u`."""

    def logcdf(self, u: Value) -> Value:
        """Log probability below `u`; the default is for symmetric distributions."""
        return self.logsf(-u)

    def log_tail(self, u: Value, above: bool) -> Value:
        """Log probability on one side of `u`."""
        return self.logsf(u) if above else self.logcdf(u)

    def tail_slopes(self, u: Value, above: bool) -> tuple[Value, Value]:
        """First and second derivative of `log_tail`."""
        ratio = np.exp(self.logpdf(u) - self.log_tail(u, above))
        first = -ratio if above else ratio
        return first, first * (self.slopes(u)[0] - first)

    def log_between(self, lower: Value, upper: Value) -> Value:
        """Log probability of an interval, from whichever tail does not round to one."""
        with np.errstate(all="ignore"):
            return np.where(
                lower > 0,
                log_difference(self.logsf(lower), self.logsf(upper)),
                log_difference(self.logcdf(upper), self.logcdf(lower)),
            )


class StandardNormal(Standard):
    def logpdf(self, u: Value) -> Value:
        return -0.5 * u * u - LOG_ROOT_2PI

    def slopes(self, u: Value) -> tuple[Value, Value]:
        return -u, -1.0

    def logsf(self, u: Value) -> Value:
        return special.log_ndtr(-u)

    def log_between(self, lower: Value, upper: Value) -> Value:
        # By symmetry one pair of tails is enough, which halves the cost.
        sign = np.where(lower > 0, -1.0, 1.0)
        near, far = np.where(lower > 0, lower, upper), np.where(lower > 0, upper, lower)
        with np.errstate(all="ignore"):
            return log_difference(special.log_ndtr(sign * near), special.log_ndtr(sign * far))


class StandardLogistic(Standard):
    def logpdf(self, u: Value) -> Value:
        return 2 * log_expit(u) - u

    def slopes(self, u: Value) -> tuple[Value, Value]:
        p = expit(u)
        return 1 - 2 * p, 2 * p * (p - 1)

    def logsf(self, u: Value) -> Value:
        return log_expit(-u)


class SmallestExtreme(Standard):
    """The logarithm of a unit exponential."""

    def logpdf(self, u: Value) -> Value:
        return u - capped_exp(u)

    def slopes(self, u: Value) -> tuple[Value, Value]:
        bend = -capped_exp(u)
        return 1 + bend, bend

    def logsf(self, u: Value) -> Value:
        return -capped_exp(u)

    def logcdf(self, u: Value) -> Value:
        return np.log(-np.expm1(-capped_exp(np.maximum(u, -40.0)))) + np.minimum(u + 40.0, 0)

    def tail_slopes(self, u: Value, above: bool) -> tuple[Value, Value]:
        if not above:
            return super().tail_slopes(u, above)
        slope = -capped_exp(u)
        return slope, slope


NORMAL, LOGISTIC, SMALLEST_EXTREME = StandardNormal(), StandardLogistic(), SmallestExtreme()


def truncated_normal_mean(low: Value, high: Value) -> Value:
    """The mean of a standard normal between bounds."""
    log_mass = NORMAL.log_between(low, high)
    return np.exp(NORMAL.logpdf(low) - log_mass) - np.exp(NORMAL.logpdf(high) - log_mass)


def truncated_normal_quantile(low: Value, high: Value, share: Value) -> tuple[Value, Value]:
    """Quantiles of a standard normal between bounds, and the log probability of those."""
    # Working in the lower tail, in logs, keeps far bounds from rounding to one.
    flip = low + np.minimum(high, 1e300) > 0
    start, stop = (
        special.log_ndtr(np.where(flip, -high, low)),
        special.log_ndtr(np.where(flip, -low, high)),
    )
    kept = -np.expm1(start - stop)
    value = special.ndtri_exp(stop + np.log1p(-kept * np.where(flip, share, 1 - share)))
    return np.clip(np.where(flip, -value, value), low, high), stop + np.log(kept)


def truncated_gamma_moment(shape: float, power: float, low: Value, high: Value) -> Value:
    """The mean of G ** power for a gamma variable between bounds; NaN where it underflows."""

    def between(a: float) -> Value:
        share = special.gammaincc(a, low) - special.gammaincc(a, high)
        early = high < a
        share[early] = special.gammainc(a, high[early]) - special.gammainc(a, low[early])
        return np.where(share > 1e-280, share, np.nan)

    if shape + power <= 0:
        return np.where(low == 0, np.inf, np.nan)
    return special.poch(shape, power) * between(shape + power) / between(shape)


def locate_and_scale(
    inner: Derivatives, u: Value, scale: Value, density: Value, free_scale: bool = True
) -> Derivatives:
    """Carry derivatives in (u, shapes) to (location, log scale, shapes).

    Here u = (value - location) / scale. `density` is 1 for a density, which has
    the Jacobian 1 / scale, and 0 for a probability.
    """
    slope, bend = inner.first[0], inner.second[0, 0]
    shrink = -1 / scale
    result = Derivatives([slope * shrink], {(0, 0): bend * (shrink * shrink)})
    shift = int(free_scale)
    if free_scale:
        mixed = bend * u + slope
        result.first.append(-density - slope * u)
        result.second[0, 1], result.second[1, 1] = mixed / scale, mixed * u
    result.first += inner.first[1:]
    for (i, j), value in inner.second.items():
        if i > 0:
            result.second[i + shift, j + shift] = value
        elif j > 0:
            result.second[0, j + shift] = value * shrink
            if free_scale:
                result.second[1, j + 1] = -value * u
    return result
