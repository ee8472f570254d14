"""An outcome whose linear predictor is known only up to a normal error of known variance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from censreg.design.design import Design
from censreg.numerics.derivatives import Derivatives
from censreg.numerics.factors import IndexedFactor
from censreg.numerics.louis import Likelihood, point_block
from censreg.outcomes.base import Outcome
from censreg.typing import Array, Value


@cache
def _hermite(count: int) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes[:, None], weights[:, None] / weights.sum()


@dataclass(frozen=True)
class _AveragedMean:
    """The density at the mean that is averaged over the error. It uses nothing but that mean."""

    outcome: Outcome

    def _predictor(self, eta: Value, spread: Array) -> tuple[Array, Array, Array]:
        # A mean is smooth, and wider nodes would leave the range of an inverse link.
        nodes, weights = _hermite(3)
        shifted = eta + nodes * spread
        averaged = self.outcome.link((weights * self.outcome.mean(shifted)).sum(axis=0))
        usable = (spread > 0) & np.isfinite(averaged)
        return np.asarray(np.where(usable, averaged, eta)), shifted, weights

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        eta = self._predictor(parameters[0], value[1])[0]
        return self.outcome.log_density(value[0], [eta, *parameters[1:]])

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        eta, shifted, weights = self._predictor(parameters[0], value[1])
        rate = (weights * self.outcome.mean_slope(shifted)).sum(axis=0)
        rate = np.nan_to_num(rate / self.outcome.mean_slope(eta), nan=1.0, posinf=1.0)
        found = self.outcome.derivatives(value[0], [eta, *parameters[1:]])
        # The term in the rate's own slope has mean zero, and is left out.
        second = {key: bend * rate ** key.count(0) for key, bend in found.second.items()}
        return Derivatives([found.first[0] * rate, *found.first[1:]], second)


@dataclass(frozen=True)
class _AveragedDensity:
    """The density itself, averaged over the error."""

    outcome: Outcome

    def _nodes(self, value: Value, parameters: Sequence[Value]) -> tuple[list[Value], Array]:
        nodes, weights = _hermite(15)
        shifted = [parameters[0] + nodes * value[1], *parameters[1:]]
        return shifted, self.outcome.log_density(value[0], shifted) + np.log(weights)

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        return special.logsumexp(self._nodes(value, parameters)[1], axis=0)

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        shifted, logs = self._nodes(value, parameters)
        weights, found = special.softmax(logs, axis=0), self.outcome.derivatives(value[0], shifted)

        def mean(values: Value) -> Array:
            return np.where(weights > 1e-30, weights * values, 0).sum(axis=0)

        first = [mean(slope) for slope in found.first]
        second = {
            (i, j): mean(found.second.get((i, j), 0) + found.first[i] * found.first[j])
            - first[i] * first[j]
            for j in range(len(first))
            for i in range(j + 1)
        }
        return Derivatives(first, second)


def averaged_likelihood(outcome: Outcome, design: Design, variances: Array) -> Likelihood:
    """The likelihood when each row's linear predictor has an error with this variance."""
    plain, spread = outcome.factor(design, varying=False), np.sqrt(variances)
    assert isinstance(plain, IndexedFactor)
    factor = IndexedFactor(
        _AveragedMean(outcome) if outcome.rests_on_mean else _AveragedDensity(outcome),
        lambda nodes: (plain.response(nodes), spread[nodes.rows]),
        plain.predictors,
    )
    block = point_block([factor], np.flatnonzero(design.weights), design.weights)
    return Likelihood([block], outcome.size(design), len(design), penalty=outcome.penalty(design))
