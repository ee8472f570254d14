"""Laws with a free probability for each cell of a grid, for likelihoods that name no family.

The line is cut at the data's own bounds, as Gomez, Espinal and Lagakos do, and the cuts are
thinned to a number that grows with the sample. Within a cell the hazard is constant. Past
the data there is one more cell, whose hazard the outcome informs.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from censreg.design.design import Covariates
from censreg.errors import DataError, require_count
from censreg.laws.base import Law
from censreg.laws.piecewise import Piecewise
from censreg.laws.steps.cox import Strata
from censreg.laws.steps.turnbull import turnbull
from censreg.numerics.factors import Columns, Linear, Predictor
from censreg.numerics.quadrature import Accuracy
from censreg.numerics.scaling import Scaling
from censreg.reading.censored import Censored
from censreg.typing import Array, Value

MAX_STRATA = 20
#: Prior standard deviations: of the step between log hazards, which keeps an empty cell's
#: finite, and of a log hazard ratio.
_STEP_SD, _VAGUE_SD = 1.0, 10.0


class CoxCells(Piecewise):
    """Cox's model for X, with a free baseline hazard in each cell.

    Under left censoring the hazard runs downwards from the largest value.

    Parameters
    ----------
    cells : int, optional
        By default, about twice the cube root of the number of rows with two bounds.
    """

    name = "cox"
    interpretable, takes_zero, accuracy = False, False, Accuracy(6, 16.0, 1e-2)
    # Set by `adapted`.
    _origin: float
    _step: float
    _columns: int
    _guess: Array

    def __init__(self, cells: int | None = None) -> None:
        if cells is not None:
            require_count("cells", cells, 2, 60)
        self.cells = cells

    def describe(self) -> str:
        return (
            f"Cox, with a free baseline in {len(self.edges)} cells; effects are log hazard ratios"
        )

    def time(self, t: Value) -> Value:
        return np.maximum((t - self._origin) / self._step, 0)

    def at_time(self, time: Value) -> Value:
        return self._origin + time * self._step

    def log_speed(self, t: Value) -> Value:
        return np.where((t - self._origin) / self._step < 0, -np.inf, -np.log(abs(self._step)))

    def bounds(self, x: Censored) -> tuple[Array, Array]:
        lower, upper = super().bounds(x)
        if self.forwards:
            return np.maximum(lower, self._origin), np.maximum(
                upper, self._origin + 1e-9 * self._step
            )
        return np.minimum(lower, self._origin + 1e-9 * self._step), np.minimum(upper, self._origin)

    def adapted(self, x: Censored, covariates: Covariates, weights: Array) -> Law:
        law = copy.copy(self)
        law.forwards = x.side != "left" or bool(x.exact.all())
        law.positive = not law.forwards and bool((x.upper > 0).all())
        closed = ~(x.right if law.forwards else ~x.exact)
        points = law.natural(np.concatenate([x.lower, x.upper]))
        known = np.isfinite(points)
        low, high = points[known].min(), points[known].max()
        margin = (high - low) * (0.5 if law.forwards and x.left.any() else 0.01) or 1.0
        if law.forwards:
            law._origin = (
                max(low - margin, 0.0) if (x.upper > 0).all() and low >= 0 else low - margin
            )
        else:
            law._origin = high + margin
        counted = known & np.tile(closed, 2) & (points != law._origin)
        shares = np.tile(weights, 2)[counted]
        # Scaled so that a typical hazard is near one, where the prior is centred.
        law._step = np.average(points[counted] - law._origin, weights=shares)
        times = law.time(points[counted])
        count = self.cells or int(
            np.clip(2 * (weights @ closed / law._layers(covariates)) ** (1 / 3), 3, 24)
        )
        levels = 1 - np.linspace(1, 0, count + 1)[1:] ** 1.3
        cuts = np.unique(np.quantile(times, levels, weights=shares, method="inverted_cdf"))
        # The last cut is just past the last value, and is needed only if rows lie beyond.
        law.cuts = (cuts * (1 + 1e-9))[: None if (~closed).any() else -1].tolist()
        law._columns, law._guess = covariates.matrix.shape[1], law._turnbull_hazards(x, weights)
        return law

    def _layers(self, covariates: Covariates) -> int:
        return 1

    def _turnbull_hazards(self, x: Censored, weights: Array) -> Array:
        """Log hazards from Turnbull's curve, as a starting point."""
        rows = np.argsort(x.recorded)[:: 1 + len(x) // 500]
        edges = self.at_time(self.edges)
        above = turnbull(x.take(rows), weights[rows]).survival(
            np.exp(edges) if self.positive else edges
        )
        surviving = np.clip(above if self.forwards else 1 - above, 0.01, 1)
        rates = np.clip(-np.diff(np.log(surviving)) / np.diff(self.edges), 0.1, 10)
        return np.log(np.append(rates, rates[-1] if len(rates) else 1.0))

    def start(self, t: Array, z: Array, weights: Array) -> Array:
        guess = self._guess
        return np.concatenate([guess[:1], np.zeros(self._columns - 1), guess[1:] - guess[0]])

    def _steps(self) -> Array:
        """The prior precision of the log hazard ratios against the first cell."""
        steps = np.diff(np.eye(len(self.edges)), axis=0)[:, 1:] / _STEP_SD
        return steps.T @ steps

    def penalty(self, z: Array) -> Array:
        return block_diag(np.diag(self.shrinkage(z.shape[1]) + 1 / _VAGUE_SD**2), self._steps())

    def effects(self, vector: Array, scaling: Scaling) -> Array | None:
        return (vector[: len(scaling.names)] / scaling.spread)[1:]


class NPMLE(CoxCells):
    """A free distribution of X within each stratum of the discrete covariates."""

    name = "npmle"

    def describe(self) -> str:
        layers = f", in each of {len(self._strata)} strata" * (len(self._strata) > 1)
        return f"a histogram of {len(self.edges)} cells{layers}, smoothed by a weak prior"

    def _layers(self, covariates: Covariates) -> int:
        self._strata = Strata(covariates, self.name, "x_formula")
        if len(self._strata) > MAX_STRATA:
            raise DataError(
                f"The covariates of the {self.name} law form {len(self._strata)} strata, and the "
                f"limit is {MAX_STRATA}. Name fewer in x_formula, or use x_model='cox'."
            )
        return len(self._strata)

    def adapted(self, x: Censored, covariates: Covariates, weights: Array) -> Law:
        law = copy.copy(self)
        law._layers(covariates)
        return CoxCells.adapted(law, x, covariates, weights)

    def size(self, z: Array) -> int:
        return len(self.edges) * len(self._strata)

    def predictors(self, z: Columns, start: int) -> list[Predictor]:
        count = len(self._strata)
        members = np.eye(count)[self._strata.of(z.matrix)]
        return [
            Linear(members, start + np.arange(count) + j * count) for j in range(len(self.edges))
        ]

    def parameter_names(self, covariates: Sequence[str]) -> list[str]:
        cells = ("log hazard", *self.shape_names)
        return [f"{cell}, stratum {s + 1}" for cell in cells for s in range(len(self._strata))]

    def effects(self, vector: Array, scaling: Scaling) -> Array | None:
        return None

    def to_user(self, scaling: Scaling) -> Array:
        return np.eye(len(self.edges) * len(self._strata))

    def start(self, t: Array, z: Array, weights: Array) -> Array:
        return np.repeat(
            np.append(self._guess[0], self._guess[1:] - self._guess[0]), len(self._strata)
        )

    def penalty(self, z: Array) -> Array:
        return np.kron(block_diag(1 / _VAGUE_SD**2, self._steps()), np.eye(len(self._strata)))


class KaplanMeierCells(NPMLE):
    """The same law by its name for one-sided censoring, where Turnbull's is Kaplan-Meier's."""

    name = "km"
