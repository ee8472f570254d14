"""The normal linear model."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np

from censreg.design.response import Response
from censreg.errors import DataError
from censreg.numerics.derivatives import Derivatives
from censreg.numerics.distributions import LOG_ROOT_2PI
from censreg.outcomes.base import OrdinaryFit, Outcome, least_squares
from censreg.outcomes.capabilities import Discretisable
from censreg.typing import Array, Value


class NormalOutcome(Outcome, Discretisable):
    """Y is the linear predictor plus a normal error; the shape is log sigma."""

    name, title = "ols", "Linear regression"
    shape_names: tuple[str, ...] = ("sigma",)
    uncounted = frozenset(shape_names)
    linear = quadratic = uses_t = rests_on_mean = states_only_mean = True

    #: A variance added to every squared residual, so that sigma cannot reach zero.
    floor = 0.0

    def regularised(self, y: Array, weights: Array) -> Outcome:
        regularised = copy.copy(self)
        square = np.average(y**2, weights=weights) or 1.0
        variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
        regularised.ridge, regularised.floor = 1e-4 / square, 1e-6 * (variance or square)
        return regularised

    def read(self, response: Response) -> Array:
        return response.single(self.name)

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        eta, log_sigma = parameters
        total = value - eta
        total *= total
        total *= -0.5 * np.exp(-2 * log_sigma)
        total -= log_sigma + LOG_ROOT_2PI + 0.5 * self.floor * np.exp(-2 * log_sigma)
        return total

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        eta, log_sigma = parameters
        residual, precision = value - eta, np.exp(-2 * log_sigma)
        slope = residual * precision
        square = residual * slope
        if self.floor:
            square += self.floor * precision
        return Derivatives(
            [slope, square - 1], {(0, 0): -precision, (0, 1): -2 * slope, (1, 1): -2 * square}
        )

    def start(self, y: Array, exog: Array, offset: Value, weights: Array) -> Array:
        coefficients = least_squares(exog, y - offset, weights)
        sigma = np.sqrt(
            np.average((y - offset - exog @ coefficients) ** 2, weights=weights) + self.floor
        )
        if sigma <= 1e-13 * np.abs(y).max():
            raise DataError(
                "The outcome is constant, or an exact function of the covariates, so there is no "
                "error to estimate. Check that the formula does not repeat the outcome."
            )
        return np.append(coefficients, np.log(sigma))

    def scale(self, shapes: Array) -> float:
        return float(np.exp(2 * shapes[0]))

    def classical(self, fit: OrdinaryFit) -> tuple[Array, Array]:
        covariance, shapes = super().classical(fit)
        inflation = len(fit.rows) / max(len(fit.rows) - len(covariance), 1)
        return covariance * inflation, shapes + np.log(inflation) / 2

    def support(self, y: Array, eta: Array, shapes: Array, count: int) -> tuple[Array, Array]:
        reach = 5.5 * np.exp(shapes[0])
        values = np.linspace(eta.min(axis=1) - reach, eta.max(axis=1) + reach, count, axis=1)
        return values, np.zeros_like(values)
