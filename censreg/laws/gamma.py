"""The gamma and generalised gamma laws."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from numpy.polynomial import Polynomial
from scipy import special

from censreg.laws.location_scale import LocationScaleLaw
from censreg.numerics.derivatives import Derivatives
from censreg.numerics.distributions import LOG_ROOT_2PI, capped_exp, truncated_gamma_moment
from censreg.typing import Array, Value


class Gamma(LocationScaleLaw):
    """X is gamma with a common `shape`, the index being the log of its scale."""

    positive, free_scale = True, False
    shapes: ClassVar[dict[str, float]] = {"shape": 0.0}
    index_meaning = "log scale"

    def initial_shapes(self, spread: float) -> list[float]:
        return [np.log((1 + np.sqrt(1 + 2 * spread**2)) / (2 * spread**2))]

    def report(self, shapes: Array) -> Array:
        return np.exp(shapes)

    def error_mean(self, low: Array, high: Array, scale: Value, *shapes: Value) -> Array:
        return truncated_gamma_moment(np.exp(shapes[0]), 1.0, np.exp(low), np.exp(high))

    def logpdf(self, u: Value, *shapes: Value) -> Value:
        k = np.exp(shapes[0])
        return k * u - capped_exp(u) - special.gammaln(k)

    def logpdf_derivatives(self, u: Value, *shapes: Value) -> Derivatives:
        k, grown = np.exp(shapes[0]), capped_exp(u)
        slope = k * (u - special.digamma(k))
        bend = slope - k * k * special.polygamma(1, k)
        return Derivatives([k - grown, slope], {(0, 0): -grown, (0, 1): k, (1, 1): bend})


class GenGamma(LocationScaleLaw):
    """The generalised gamma law in Prentice's (1974) form.

    It is lognormal at Q = 0, Weibull at Q = 1 and gamma at Q = `sigma`.
    """

    positive = True
    shapes: ClassVar[dict[str, float]] = {"Q": 0.5}
    index_meaning = "location of log X"

    def error_mean(self, low: Array, high: Array, scale: Value, *shapes: Value) -> Array:
        (q,) = shapes
        if abs(q) < 0.05:
            return super().error_mean(low, high, scale)
        k, ends = 1 / q**2, np.sort(np.exp(q * np.array([low, high])), axis=0)
        return truncated_gamma_moment(k, scale / q, *(k * ends)) / k ** (scale / q)

    def logpdf(self, u: Value, *shapes: Value) -> Value:
        (q,) = shapes
        return -LOG_ROOT_2PI - _stirling_error(q)[0] - u * u * _curve(q * u, 0)[0]

    def logpdf_derivatives(self, u: Value, *shapes: Value) -> Derivatives:
        (q,) = shapes
        z, square = q * u, u * u
        phi, slope, bend = _curve(z, 2)
        _, error_slope, error_bend = _stirling_error(q)
        return Derivatives(
            [-u * (1 + z * phi), -error_slope - square * u * slope],
            {
                (0, 0): -capped_exp(z),
                (0, 1): -square * (phi + z * slope),
                (1, 1): -error_bend - square * square * bend,
            },
        )


_CURVE = Polynomial(1 / special.factorial(np.arange(2, 11)))
_STIRLING = Polynomial([0, 0, 1 / 12, 0, 0, 0, -1 / 360, 0, 0, 0, 1 / 1260, 0, 0, 0, -1 / 1680])
_CURVES, _STIRLINGS = ([series.deriv(k) for k in range(3)] for series in (_CURVE, _STIRLING))


def _curve(z: Array, order: int) -> list[Array]:
    """(exp(z) - 1 - z) / z**2 and its derivatives, by series where the formula cancels."""
    small = np.abs(z) < 0.05
    safe = np.where(small, 1.0, z)
    values = [(capped_exp(safe) - 1 - safe) / (safe * safe)]
    for k in range(order):
        values.append(((values[0] if k else 1) + (safe - 2 - k) * values[k]) / safe)
    for value, series in zip(values, _CURVES):
        value[small] = series(z[small])
    return values


def _stirling_error(q: float) -> tuple[float, ...]:
    """The error of Stirling's formula for log Gamma(1 / q**2), and its derivatives in q."""
    if abs(q) < 0.25:
        return tuple(float(series(q)) for series in _STIRLINGS)
    k = 1 / (q * q)
    error = special.gammaln(k) - (k - 0.5) * np.log(k) + k - LOG_ROOT_2PI
    slope = special.digamma(k) - np.log(k) + 0.5 / k
    bend = special.polygamma(1, k) - 1 / k - 0.5 / k**2
    return error, -2 * k / q * slope, 4 * k**3 * bend + 6 * k * k * slope
