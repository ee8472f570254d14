"""The columns of a design that hold X, as functions of its true value."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from censreg.design import kinks
from censreg.design.syntax import true_name
from censreg.design.terms import Terms
from censreg.errors import FormulaError
from censreg.numerics.scaling import Scaling
from censreg.typing import Array

if TYPE_CHECKING:
    from censreg.design.design import Design

#: Slopes that differ by this share of their size differ by rounding alone.
_ROUNDING = 1e-7


@dataclass(frozen=True, eq=False)
class VaryingColumns:
    """Evaluates the standardised columns at `positions` for any values of X."""

    terms: Terms
    scaling: Scaling
    positions: Array
    #: For each column, the product of its factors that hold no X; None if it has none.
    multipliers: tuple[Array | None, ...]
    #: Data columns that share an expression with X, such as `age` in ``I(age - cens(...))``.
    companions: dict[str, Array]

    @staticmethod
    def positions_in(terms: Terms) -> Array:
        """Which of the columns hold X."""
        return np.flatnonzero([any(p.factor.true_values for p in ps) for ps in terms.pieces])

    @classmethod
    def of(
        cls, terms: Terms, scaling: Scaling, partial: Array, columns: Mapping[str, Any]
    ) -> VaryingColumns:
        """`partial` is the design with every factor that holds X left out."""
        positions = cls.positions_in(terms)
        multipliers = tuple(
            None if all(p.factor.true_values for p in terms.pieces[j]) else partial[:, j].copy()
            for j in positions
        )
        companions = {
            alias: np.asarray(columns[alias])
            for factor in terms.factors
            if factor.true_values
            for alias in factor.columns
        }
        return cls(terms, scaling, positions, multipliers, companions)

    def take(self, rows: Array) -> VaryingColumns:
        """The same columns on some of the rows."""
        return replace(
            self,
            multipliers=tuple(m if m is None else m[rows] for m in self.multipliers),
            companions={alias: column[rows] for alias, column in self.companions.items()},
        )

    @property
    def plain(self) -> bool:
        """Whether X appears only as itself, alone or times other columns."""
        return all(f.code.isidentifier() for f in self.terms.factors if f.true_values)

    def holds_bare_values(self, count: int) -> bool:
        """Whether each of so many covariates is a column by itself."""
        pieces = [self.terms.pieces[j] for j in self.positions]
        return {p[0].factor.code for p in pieces if len(p) == 1} >= set(
            map(true_name, range(count))
        )

    def holding(self, number: int) -> VaryingColumns:
        """Those of the columns that hold one of the covariates."""
        own = [
            i
            for i, j in enumerate(self.positions)
            if any(number in piece.factor.true_values for piece in self.terms.pieces[j])
        ]
        multipliers = tuple(self.multipliers[i] for i in own)
        return replace(self, positions=self.positions[own], multipliers=multipliers)

    @property
    def factors_beside(self) -> list[Array]:
        """The observed values that multiply X in some column."""
        return [factor for factor in self.multipliers if factor is not None]

    def width(self, number: int) -> int:
        """How many functions of one covariate alone the columns hold."""
        pieces = (self.terms.pieces[j] for j in self.positions)
        return (
            len(
                {
                    (p.factor, p.column)
                    for ps in pieces
                    for p in ps
                    if p.factor.true_values == [number]
                }
            )
            or 1
        )

    def axes(self, design: Design) -> list[tuple[Array, bool]]:
        """For each covariate, the scale of its first term, and whether that term is a slope."""
        found = []
        for number, x in enumerate(design.x):
            own = self.holding(number)
            alone = [j for j, factor in zip(own.positions, own.multipliers) if factor is None]
            sloped = bool(alone) and not self.terms.is_categorical(
                self.terms.pieces[alone[0]][0].factor
            )
            found.append((design.exog[:, alone[0]] if sloped else x.recorded, sloped))
        return found

    def averaged(self, design: Design, values: Sequence[Array]) -> tuple[Design, Any]:
        """The design with its columns averaged over values of X, and the columns at those."""
        nodes, exog = self.at(np.arange(len(design)), values), design.exog.copy(order="F")
        for j, column in zip(self.positions, nodes):
            exog[:, j] = np.where(design.complete, exog[:, j], column.mean(axis=0))
        return replace(design, exog=exog), dict(zip(self.positions, nodes))

    def effects(self, coefficients: Array, nodes: Any, count: int) -> list[Array]:
        """For each of so many covariates, its columns' part of the predictor at the `nodes`."""
        return [self.holding(number).combined(coefficients, nodes) for number in range(count)]

    def combined(self, coefficients: Array, nodes: Any) -> Array:
        """These columns' part of the predictor at the `nodes`."""
        return np.asarray(sum(coefficients[j] * nodes[j] for j in self.positions))

    def variance_growth(self, coefficients: Array, nodes: Any, weights: Array) -> Array:
        """The gradient of the log of the predictor's mean variance over the `nodes`."""
        spread, slopes = self.combined(coefficients, nodes), np.zeros(len(coefficients))
        spread = (spread - spread.mean(axis=0)) * weights
        slopes[self.positions] = [np.vdot(spread, column) for column in nodes.values()]
        return 2 * slopes / max(float(slopes @ coefficients), 1e-300)

    def needs_positive(self, number: int, values: Sequence[Array]) -> bool:
        """Whether some term, such as a logarithm, is undefined where a covariate is negative."""
        trial = [(-np.abs(v) - 1 if j == number else v)[None, :1] for j, v in enumerate(values)]
        with np.errstate(all="ignore"), suppress(FormulaError):
            return bool(np.isnan(np.array(self.at(np.zeros(1, int), trial, strict=False))).any())
        return True

    def kinks(self, near: Array) -> list[Array]:
        """Values of X at which some column jumps or bends; `near` is a nonzero one for each row."""
        namespace = self.terms.namespace
        codes = {code for f in self.terms.factors for code in kinks.switches(f, namespace)}
        return [kinks.root(code, namespace, self.companions, near) for code in sorted(codes)]

    def at(self, rows: Array, x: Sequence[Array], strict: bool = True) -> list[Array]:
        """Each column at the values `x`, one array (nodes, rows) per censored covariate."""
        shape = x[0].shape
        data = {true_name(j): values.ravel() for j, values in enumerate(x)}
        data |= {a: np.tile(column[rows], shape[0]) for a, column in self.companions.items()}
        values = {
            # A bare cens(...) is the commonest factor, and needs no evaluating.
            factor: data[factor.code][:, None]
            if factor.code in data
            else self.terms.evaluate(factor, data)
            for factor in dict.fromkeys(
                p.factor for j in self.positions for p in self.terms.pieces[j]
            )
            if factor.true_values
        }
        for factor, value in values.items() if strict else ():
            if factor.code not in data and (bad := self.terms.undefined(factor, value)).any():
                where = x[factor.true_values[0]].ravel()[bad][0]
                raise FormulaError(
                    f"{factor.label} is undefined at {where:.4g}, a value that the law of X "
                    "allows. If X is positive, use a positive law such as x_model='lognormal'; "
                    "otherwise give the censored rows a lower bound."
                )
        columns = []
        for j, multiplier in zip(self.positions, self.multipliers):
            scale = 1 / self.scaling.spread[j]
            column = scale if multiplier is None else multiplier[rows] * scale
            for piece in self.terms.pieces[j]:
                if piece.factor.true_values:
                    column = piece.of(values).reshape(shape) * column
            column -= self.scaling.center[j] * scale
            columns.append(column)
        return columns


def is_linear(columns: Array, along: Array) -> bool:
    """Whether columns shaped (columns, points, rows) are straight lines in `along`."""
    slopes = np.diff(columns, axis=1) / np.diff(along)[:, None]
    return bool((np.ptp(slopes, axis=1) <= _ROUNDING * np.abs(slopes).max(axis=1)).all())
