"""The columns of a design that hold X, as functions of its true value."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from censreg.errors import FormulaError
from censreg.formula import kinks
from censreg.formula.syntax import true_name
from censreg.formula.terms import Terms
from censreg.numerics.scaling import Scaling
from censreg.typing import Array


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

    def needs_positive(self, number: int, values: Sequence[Array]) -> bool:
        """Whether some term, such as a logarithm, is undefined where a covariate is negative."""
        trial = [(-np.abs(v) - 1 if j == number else v)[None, :1] for j, v in enumerate(values)]
        with np.errstate(all="ignore"), suppress(FormulaError):
            return bool(np.isnan(np.array(self.at(np.zeros(1, int), trial, strict=False))).any())
        return True

    def kinks(self, near: Array) -> list[Array]:
        """Values of X at which some column jumps or bends; `near` is a nonzero one for each row."""
        codes = {code for factor in self.terms.factors for code in kinks.switches(factor)}
        return [kinks.root(c, self.terms.namespace, self.companions, near) for c in sorted(codes)]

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
            for factor in self.terms.factors
            if factor.true_values
        }
        for factor, value in values.items():
            if strict and factor.code not in data and np.isnan(value).any():
                where = x[factor.true_values[0]].ravel()[np.isnan(value).any(axis=1)][0]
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
