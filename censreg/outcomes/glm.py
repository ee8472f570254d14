"""Generalised linear models, for any statsmodels link."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from censreg.design.design import take_rows
from censreg.design.response import Response
from censreg.numerics.derivatives import Derivatives
from censreg.numerics.distributions import LOG_ROOT_2PI, capped_exp
from censreg.numerics.newton import inverse_information
from censreg.outcomes.base import OrdinaryFit, Outcome, least_squares
from censreg.outcomes.capabilities import Discretisable
from censreg.typing import Array, Value

if TYPE_CHECKING:
    from statsmodels.genmod.families.links import Link


class LogLink:
    """The part of statsmodels' link interface that is used here, without overflow."""

    inverse = inverse_deriv = inverse_deriv2 = staticmethod(capped_exp)

    def __call__(self, mean: Value) -> Value:
        return np.log(mean)


class GLM(Outcome, Discretisable):
    """A density written in terms of its mean, joined to the linear predictor by a link.

    `expected_information` gives the covariance of statsmodels' `GLM`; without it,
    that of its discrete models.
    """

    family: str
    rests_on_mean = states_only_mean = True

    def __init__(self, link: Link, name: str = "glm", expected_information: bool = True) -> None:
        self._link, self.name, self.expected_information = link, name, expected_information
        link_name = type(link).__name__.removesuffix("Link").lower()
        self.title = f"{self.family} regression, {link_name} link"
        self.linear = link_name == "identity"
        if link_name == "log":
            self.row_options = ("offset", "exposure")
            self.ratio_name = "ratio of means" if self.shape_names == ("scale",) else "rate ratio"

    @abstractmethod
    def in_mean(self, y: Value, mean: Value, shapes: Sequence[Value]) -> Value:
        """Log density given the mean; NaN where the family has no such mean."""

    @abstractmethod
    def variance(self, mean: Value) -> tuple[Value, Value]:
        """The variance function and its derivative."""

    def mean(self, eta: Value) -> Value:
        return self._link.inverse(eta)

    def mean_slope(self, eta: Value) -> Value:
        return self._link.inverse_deriv(eta)

    def link(self, mean: Value) -> Value:
        return self._link(mean)

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        return self.in_mean(value, self.mean(parameters[0]), parameters[1:])

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        eta, (observed, trials) = parameters[0], self.observed(value)
        mean, slope = self.mean(eta), self.mean_slope(eta)
        variance, variance_slope = self.variance(mean)
        precision = trials / (variance * self.scale(np.array(parameters[1:])))
        pull = (observed - mean) * precision
        bend = pull * self._link.inverse_deriv2(eta) - slope * slope * (
            precision + pull * variance_slope / variance
        )
        return Derivatives([pull * slope], {(0, 0): bend})

    def start(self, y: Array, exog: Array, offset: Value, weights: Array) -> Array:
        observed, trials = self.observed(y)
        overall = np.average(observed, weights=weights * trials)
        shapes = np.zeros(len(self.shape_names))
        # The second guess, a constant mean, is inside the range of any link. An outcome that is
        # always 0, or always 1, would start at infinity, where a search cannot tell that it failed.
        guesses = ((observed + overall) / 2, np.full(len(observed), overall))
        for guess in guesses if np.ptp(observed) > 0 else ():
            eta = self.link(guess)
            working = weights * trials * self.mean_slope(eta) ** 2 / self.variance(guess)[0]
            if np.isfinite(eta + working).all():
                coefficients = least_squares(exog, eta - offset, working)
                mean = self.mean(exog @ coefficients + offset)
                if np.isfinite(self.in_mean(y, mean, list(shapes))).all():
                    return np.append(coefficients, self.start_shapes(y, mean, weights))
        return np.append(np.zeros(exog.shape[1]), shapes)

    def start_shapes(self, y: Array, mean: Array, weights: Array) -> list[float]:
        """Rough shapes, given rough means."""
        return []

    def classical(self, fit: OrdinaryFit) -> tuple[Array, Array]:
        if not self.expected_information:
            return super().classical(fit)
        design, rows = fit.design, fit.rows
        exog, (observed, trials) = take_rows(design.exog, rows), self.observed(design.y[..., rows])
        eta = exog @ fit.coefficients + design.offset[rows]
        precision = fit.weights[rows] * trials / self.variance(self.mean(eta))[0]
        shapes = fit.shapes
        if self.shape_names:
            pearson = precision @ (observed - self.mean(eta)) ** 2 / fit.weights[rows].mean()
            shapes = np.log([pearson / (len(rows) - exog.shape[1])])
        information = (exog.T * (precision * self.mean_slope(eta) ** 2)) @ exog
        return inverse_information(-information) * self.scale(shapes), shapes


class Dispersed(GLM):
    """A family with a dispersion, whose logarithm is the shape."""

    shape_names = ("scale",)
    uncounted = frozenset(shape_names)
    power: int

    @abstractmethod
    def half_deviance(self, y: Value, mean: Value) -> Value:
        """Half of the unit deviance."""

    def saturated(self, y: Value, log_scale: float) -> tuple[Value, float, float]:
        """Log density at mean = y, and its two derivatives in the log scale."""
        rest = 0.5 * self.power * np.log(y) if self.power else 0.0
        return -LOG_ROOT_2PI - log_scale / 2 - rest, -0.5, 0.0

    def read(self, response: Response) -> Array:
        y = response.single(self.name)
        if self.power:
            response.refuse(y <= 0, y, f"the {self.family.lower()} family needs values above zero")
        return y

    def scale(self, shapes: Array) -> float:
        return float(np.exp(shapes[0]))

    def variance(self, mean: Value) -> tuple[Value, Value]:
        return (mean**self.power, self.power * mean ** (self.power - 1)) if self.power else (1, 0)

    def in_mean(self, y: Value, mean: Value, shapes: Sequence[Value]) -> Value:
        return self.saturated(y, shapes[0])[0] - self.half_deviance(y, mean) * np.exp(-shapes[0])

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        found = super().derivatives(value, parameters)
        misfit = self.half_deviance(value, self.mean(parameters[0])) * np.exp(-parameters[1])
        _, slope, bend = self.saturated(value, parameters[1])
        found.first.append(misfit + slope)
        found.second |= {(0, 1): -found.first[0], (1, 1): bend - misfit}
        return found

    def support(self, y: Array, eta: Array, shapes: Array, count: int) -> tuple[Array, Array]:
        mean, scale = self.mean(eta), self.scale(shapes)
        low, high = (
            np.nanmin(np.where(mean > 0, mean, np.nan) if self.power else mean, 1),
            np.nanmax(mean, 1),
        )
        if not self.power:
            values = np.linspace(low - 5.5 * scale**0.5, high + 5.5 * scale**0.5, count, axis=1)
            return values, np.zeros_like(values)
        below, above = (scale * end ** (self.power - 2) for end in (low, high))
        start = np.log(low) - 5 * np.sqrt(below) - 7 * below * (self.power == 2)
        logs = np.linspace(
            start, np.log(high * (1 + 6 * np.sqrt(above) + 20 * above)), count, axis=1
        )
        return np.exp(logs), logs

    def start_shapes(self, y: Array, mean: Array, weights: Array) -> list[float]:
        return [np.log(2 * np.average(self.half_deviance(y, mean), weights=weights))]


class Gaussian(Dispersed):
    family, power = "Gaussian", 0

    def half_deviance(self, y: Value, mean: Value) -> Value:
        return (y - mean) ** 2 / 2


class GammaOutcome(Dispersed):
    family, power = "Gamma", 2

    def half_deviance(self, y: Value, mean: Value) -> Value:
        ratio = y / mean
        return ratio - 1 - np.log(ratio)

    def saturated(self, y: Value, log_scale: float) -> tuple[Value, float, float]:
        k = np.exp(-log_scale)
        slope = k * (log_scale + special.digamma(k))
        bend = k - slope - k * k * special.polygamma(1, k)
        return -k * (log_scale + 1) - special.gammaln(k) - np.log(y), slope, bend


class InverseGaussian(Dispersed):
    family, power = "Inverse Gaussian", 3

    def half_deviance(self, y: Value, mean: Value) -> Value:
        return np.where(mean > 0, (y / mean - 1) ** 2 / (2 * y), np.nan)


def whole_numbers(top: Array, count: int) -> tuple[Array, Array]:
    """Up to `count` whole numbers from 0 to each `top`, and the log of how many each stands for."""
    steps = np.arange(int(min(top.max() + 1, count)), dtype=float)
    # Every small number is kept, and large ones are thinned.
    spare = np.maximum(top - steps[-1], 0)[:, None] * (steps / steps[-1]) ** 4
    values = np.round(steps + spare)
    log_spacing = np.where(values <= top[:, None], np.log(np.gradient(values, axis=1)), -np.inf)
    return np.minimum(values, top[:, None]), log_spacing
