"""Count outcomes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import special

from censreg.design.response import Response
from censreg.numerics.derivatives import Derivatives
from censreg.numerics.distributions import capped_exp, expit, log_expit
from censreg.outcomes.glm import GLM, LogLink, whole_numbers
from censreg.typing import Array, Value


class Poisson(GLM):
    family = "Poisson"
    runaway = "Some group of rows has only zero counts. Remove that term, or merge categories."

    def read(self, response: Response) -> Array:
        y = response.single(self.name)
        response.refuse(
            (y < 0) | (y % 1 != 0), y, "counts are needed. For a rate, give the count and exposure="
        )
        return y

    def variance(self, mean: Value) -> tuple[Value, Value]:
        return mean, 1.0

    def support(self, y: Array, eta: Array, shapes: Array, count: int) -> tuple[Array, Array]:
        high, alpha = self.mean(eta).max(axis=1), np.exp(shapes).sum()
        top = high * (1 + 12 * alpha) + 6 * np.sqrt(high + alpha * high**2) + 5
        return whole_numbers(np.ceil(top), 2 * count)

    def in_mean(self, y: Value, mean: Value, shapes: Sequence[Value]) -> Value:
        return y * np.log(mean) - mean - special.gammaln(y + 1)


class LogPoisson(Poisson):
    """The log link, for which the density needs no logarithm."""

    def __init__(self, name: str = "poisson") -> None:
        super().__init__(LogLink(), name, expected_information=False)

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        eta = np.minimum(parameters[0], 300.0)
        return value * eta - np.exp(eta) - special.gammaln(value + 1)

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        mean = capped_exp(parameters[0])
        return Derivatives([value - mean], {(0, 0): -mean})


class NegativeBinomial(Poisson):
    """Variance mean + alpha * mean**2, with the log link; the shape is log alpha."""

    family = "Negative binomial"
    shape_names, states_only_mean = ("alpha",), False

    def __init__(self) -> None:
        super().__init__(LogLink(), "negativebinomial", expected_information=False)

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        eta, log_alpha = parameters
        size, odds = np.exp(-log_alpha), eta + log_alpha
        constant = -np.log(value + size) - special.betaln(size, value + 1)
        return (value + size) * log_expit(-odds) + value * odds + constant

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        eta, log_alpha = parameters
        size, odds = np.exp(-log_alpha), eta + log_alpha
        p = expit(odds)
        slope, bend = value - (value + size) * p, (value + size) * p * (p - 1)
        in_size = size * (
            log_expit(-odds) + (special.digamma(value + size) - special.digamma(size))
        )
        trigamma = size * size * (special.zeta(2, value + size) - special.zeta(2, size))
        return Derivatives(
            [slope, slope - in_size],
            {
                (0, 0): bend,
                (0, 1): bend + size * p,
                (1, 1): bend + 2 * size * p + in_size + trigamma,
            },
        )

    def start_shapes(self, y: Array, mean: Array, weights: Array) -> list[float]:
        excess = weights @ ((y - mean) ** 2 - mean) / (weights @ mean**2)
        return [np.log(np.clip(excess, 0.05, 5))]

    def shape_runaway(self, name: str) -> str:
        return "alpha tends to zero: the counts vary no more than Poisson ones do. Use poisson."
