"""Binary outcomes, and counts of successes and failures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from censreg.design.response import Response
from censreg.numerics import distributions
from censreg.numerics.derivatives import Derivatives
from censreg.numerics.distributions import Standard, expit, log_expit
from censreg.outcomes.glm import GLM, whole_numbers
from censreg.typing import Array, Value

if TYPE_CHECKING:
    from statsmodels.genmod.families.links import Link


class Binomial(GLM):
    """The outcome is stored as two rows: successes and trials."""

    family = "Binomial"
    runaway = (
        "This is separation: some combination of the covariates predicts the outcome perfectly. "
        "Remove that term, or merge categories."
    )

    def read(self, response: Response) -> Array:
        if self.name == "glm" and len(response.columns) == 2:
            for count in response.columns:
                response.refuse((count < 0) | (count % 1 != 0), count, "counts are needed")
            trials = response.columns[0] + response.columns[1]
            response.refuse(trials == 0, trials, "each row needs at least one trial")
            return np.array([response.columns[0], trials])
        # The mean of one trial leaves nothing else to state.
        y, self.states_only_mean = response.single(self.name), False
        response.refuse(
            (y != 0) & (y != 1),
            y,
            f"it must be 0 or 1. Say which value is the event, as in I({response.name} == "
            f"{y.max():g}); for proportions, give glm 'successes + failures ~ ...'",
        )
        return np.array([y, np.ones(len(y))])

    def observed(self, y: Array) -> tuple[Array, Value]:
        return y[0] / y[1], y[1]

    def variance(self, mean: Value) -> tuple[Value, Value]:
        return mean * (1 - mean), 1 - 2 * mean

    def support(self, y: Array, eta: Array, shapes: Array, count: int) -> tuple[Array, Array]:
        successes, log_spacing = whole_numbers(y[1], count)
        return np.array([successes, np.broadcast_to(y[1][:, None], successes.shape)]), log_spacing

    def in_mean(self, y: Value, mean: Value, shapes: Sequence[Value]) -> Value:
        return y[0] * np.log(mean) + (y[1] - y[0]) * np.log1p(-mean) + _log_choose(y)


def _log_choose(y: Array) -> Value:
    if (y[1] == 1).all():
        return 0.0
    return -np.log(y[1] + 1) - special.betaln(y[0] + 1, y[1] - y[0] + 1)


class LatentBinomial(Binomial):
    """A link that is the distribution function of `error`, worked in logs."""

    def __init__(self, link: Link, error: Standard, name: str, expected_information: bool) -> None:
        super().__init__(link, name, expected_information)
        self.error = error

    def mean(self, eta: Value) -> Value:
        return np.exp(self.error.logcdf(eta))

    def mean_slope(self, eta: Value) -> Value:
        return np.exp(self.error.logpdf(eta))

    def variance(self, mean: Value) -> tuple[Value, Value]:
        return super().variance(np.clip(mean, 1e-15, 1 - 1e-15))

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        (eta,), (successes, trials) = parameters, value
        total = successes * self.error.logcdf(eta) + (trials - successes) * self.error.logsf(eta)
        return total + _log_choose(value)

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        (eta,), (successes, trials) = parameters, value
        slope, bend = (
            successes * below + (trials - successes) * above
            for below, above in zip(*(self.error.tail_slopes(eta, side) for side in (False, True)))
        )
        return Derivatives([slope], {(0, 0): bend})


class Logistic(LatentBinomial):
    """The logit link, whose derivatives need only one exponential."""

    ratio_name = "odds ratio"

    def __init__(self, link: Link, name: str, expected_information: bool) -> None:
        super().__init__(link, distributions.LOGISTIC, name, expected_information)

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        (eta,), (successes, trials) = parameters, value
        if (trials == 1).all():
            return log_expit((2 * successes - 1) * eta)
        return trials * log_expit(eta) - (trials - successes) * eta + _log_choose(value)

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        p = expit(parameters[0])
        expected = value[1] * p
        return Derivatives([value[0] - expected], {(0, 0): expected * (p - 1)})
