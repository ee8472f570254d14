"""Normal regression with any mean function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import optimize

from censreg.design.design import Covariates, Design
from censreg.errors import ConvergenceError
from censreg.numerics.derivatives import central_differences
from censreg.numerics.factors import Expansion, Nodes, Predictor, Slot
from censreg.outcomes.base import OrdinaryFit, Outcome
from censreg.outcomes.normal import NormalOutcome
from censreg.typing import Array, Value


class _Curve:
    """The mean as a predictor, differentiated numerically at each node."""

    def __init__(self, design: Design, varying: bool) -> None:
        self.design, self.varying = design, varying
        mean: Any = design.varying
        self.mean = mean
        self.start = np.array(list(mean.start.values()))
        self.slots = [Slot(np.array([j])) for j in range(len(self.start))]

    def _at(self, params: Sequence[Value], nodes: Nodes) -> Array:
        x = nodes.x if self.varying else [column.lower[nodes.rows] for column in self.design.x]
        return self.mean.evaluate(params, nodes.rows, x)

    def value(self, params: Array, nodes: Nodes) -> Value:
        return self._at(list(params), nodes)

    def expand(self, params: Array, nodes: Nodes) -> Expansion:
        params = params[: len(self.start)]
        # A parameter that starts at zero gives no hint of its units.
        units = np.maximum(np.abs(params), np.where(self.start == 0, 0.1, np.abs(self.start) / 10))
        found = central_differences(
            lambda *scaled: self._at(list(scaled * units), nodes), list(params / units), 5e-5
        )
        second = {(i, j): bend / (units[i] * units[j]) for (i, j), bend in found.second.items()}
        return Expansion(
            self.value(params, nodes), [s / unit for s, unit in zip(found.first, units)], second
        )


class Nonlinear(NormalOutcome):
    """Nonlinear least squares."""

    name, title = "nls", "Nonlinear regression"
    linear = quadratic = linear_in_columns = False
    row_options = ()
    runaway = "Try other starting values, or a curve with fewer parameters."

    def predictor(self, design: Design, varying: bool) -> Predictor:
        return _Curve(design, varying)

    def regularised(self, y: Array, weights: Array) -> Outcome:
        return self

    def prior_scale(self, design: Design) -> tuple[Array, Value, Array]:
        start = _Curve(design, False).start
        return start, 2 * np.maximum(np.abs(start), 1), np.log([design.y.std()])

    def initial(self, design: Design, rows: Array, weights: Array) -> Array:
        curve, root = _Curve(design, False), np.sqrt(weights[rows])

        def residuals(params: Array) -> Array:
            return root * (design.y[rows] - curve.value(params, Nodes(rows)))

        if not np.isfinite(residuals(curve.start)).all():
            raise ConvergenceError("The mean is not finite in every row at the values in start=.")
        found = optimize.least_squares(residuals, curve.start, x_scale="jac")
        return np.append(found.x, np.log(2 * found.cost / weights.sum()) / 2)

    def slopes(self, fit: OrdinaryFit) -> tuple[Array, Array]:
        found = _Curve(fit.design, False).expand(fit.params, Nodes(fit.rows))
        columns = np.zeros(fit.design.exog.shape)
        columns[fit.rows] = np.array(found.first).T
        return found.value, columns

    def classical(self, fit: OrdinaryFit) -> tuple[Array, Array]:
        shapes = super().classical(fit)[1]
        return fit.least_squares.bread * self.scale(shapes) / self.scale(fit.shapes), shapes

    def residuals(self, design: Design, covariates: Covariates) -> tuple[Array, Array]:
        return NormalOutcome().residuals(design, covariates)
