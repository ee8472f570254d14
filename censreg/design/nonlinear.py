"""A mean written as any function of named parameters, columns and censored covariates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from censreg.design import kinks
from censreg.design.design import Design
from censreg.design.namespace import Namespace
from censreg.design.syntax import Expression, true_name
from censreg.errors import FormulaError
from censreg.numerics.scaling import Scaling
from censreg.typing import Array, Value


@dataclass(frozen=True, eq=False)
class NonlinearMean:
    """Takes the place of a design's `VaryingColumns`; its "columns" are the mean at the start."""

    expression: Expression
    namespace: Namespace
    start: dict[str, float]
    companions: Mapping[str, Array]
    #: Values of each covariate, shaped (nodes, rows), over which the mean is averaged.
    nodes: Sequence[Array] = ()
    plain, factors_beside = False, ()

    @property
    def positions(self) -> Array:
        """Every parameter may depend on X."""
        return np.arange(len(self.start))

    def placed_in(self, design: Design, columns: Mapping[str, Any]) -> Design:
        """The design with this mean on its rows, and a coefficient for each parameter."""
        p, own = (
            len(self.start),
            {alias: np.asarray(columns[alias]) for alias in self.expression.columns},
        )
        scaling = Scaling(tuple(self.start), np.zeros(p), np.ones(p), None)
        varying: Any = replace(self, companions=own)
        return replace(
            design, exog=np.zeros((len(design), p), order="F"), scaling=scaling, varying=varying
        )

    def evaluate(self, params: Sequence[Value], rows: Array, x: Sequence[Array]) -> Array:
        """The mean, at values of X shaped (rows) or (nodes, rows)."""
        if self.nodes:
            at_nodes = [values[:, rows] for values in self.nodes]
            return replace(self, nodes=()).evaluate(params, rows, at_nodes).mean(axis=0)
        data = {alias: column[rows] for alias, column in self.companions.items()}
        data |= {true_name(j): values for j, values in enumerate(x)} | dict(zip(self.start, params))
        value = self.namespace.evaluate(self.expression.code, data, self.expression.label)
        return value + np.zeros(x[0].shape if x else len(rows))

    def require_row_wise(self, design: Design) -> None:
        """Refuse a mean that mixes rows, or cannot take a matrix of values of X."""
        rows, x = np.arange(len(design)), [column.recorded for column in design.x]
        start, some = list(self.start.values()), np.array([0, len(design) - 1, 0])
        part = self.evaluate(start, some, [np.tile(values[some], (2, 1)) for values in x])
        if not np.allclose(part, self.evaluate(start, rows, x)[some], equal_nan=True):
            raise FormulaError(
                f"{self.expression.label} is not computed row by row. Write any constant itself."
            )

    def take(self, rows: Array) -> NonlinearMean:
        """The same mean on some of the rows."""
        companions = {alias: column[rows] for alias, column in self.companions.items()}
        return replace(self, companions=companions, nodes=[each[:, rows] for each in self.nodes])

    def width(self, number: int) -> int:
        """The fewest functions of a covariate that a curve can hold."""
        return 1

    def axes(self, design: Design) -> list[tuple[Array, bool]]:
        """Each covariate's own scale, along which a curve need have no slope."""
        return [(x.recorded, False) for x in design.x]

    def averaged(self, design: Design, values: Sequence[Array]) -> tuple[Design, Any]:
        """The design with its mean averaged over values of X, and those values."""
        varying: Any = replace(self, nodes=values if (design.closed & ~design.exact).any() else ())
        return replace(design, varying=varying), values

    def effects(self, coefficients: Array, nodes: Any, count: int) -> list[Array]:
        """The mean as each of so many covariates moves over its `nodes`, and the rest stay."""
        rows, middles = np.arange(nodes[0].shape[1]), [0 * v + v.mean(axis=0) for v in nodes]
        moved = ([*middles[:k], nodes[k], *middles[k + 1 :]] for k in range(count))
        return [self.evaluate(list(coefficients), rows, x) for x in moved]

    def at(self, rows: Array, x: Sequence[Array], strict: bool = True) -> list[Array]:
        """The mean at the starting values, once for each parameter."""
        return [self.evaluate(list(self.start.values()), rows, x)] * len(self.start)

    def needs_positive(self, number: int, values: Sequence[Array]) -> bool:
        """Whether the mean is undefined where a covariate is negative."""
        trial = [(-np.abs(v) * 1.37 if j == number else v)[None] for j, v in enumerate(values)]
        nudged = [value + 0.0137 for value in self.start.values()]
        return bool(np.isnan(self.evaluate(nudged, np.zeros(1, int), trial)).any())

    def kinks(self, near: Array) -> list[Array]:
        """Values of X at which the mean jumps or bends, whatever the parameters."""
        fixed = Namespace({k: v for k, v in self.namespace.items() if k not in self.start})
        return [
            kinks.root(code, fixed, self.companions, near)
            for code in kinks.switches(self.expression, fixed)
        ]
