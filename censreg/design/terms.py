"""Terms with their knots, centres and levels frozen, ready to evaluate on any values."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import patsy

from censreg.design.knots import knot_sample, knots_in, spline_calls
from censreg.design.namespace import Namespace
from censreg.design.syntax import Expression, Term
from censreg.errors import DataError, FormulaError, listing, which_rows
from censreg.typing import Array

MAX_COLUMNS = 1_000
MAX_CELLS = 200_000_000


@dataclass(frozen=True)
class FrozenOn:
    """Values of the censored covariates that suit some factors better than the recorded ones."""

    #: Values within the bounds, from which categories learn their levels.
    possible: Mapping[str, Array] = field(default_factory=dict)
    #: The inputs on which each spline sets its knots.
    splines: Mapping[Expression, Any] = field(default_factory=dict)


class _Factor(patsy.EvalFactor):
    """A factor that runs rewritten code but goes by the name that the user wrote."""

    def __init__(self, expression: Expression, frozen_on: FrozenOn) -> None:
        super().__init__(expression.code)
        self.expression, self.frozen_on = expression, frozen_on

    def name(self) -> str:
        return self.expression.label

    def eval(self, memorize_state: Any, data: Any) -> Any:
        """What patsy inspects to learn the factor's kind and levels."""
        if not memorize_state["transforms"]:
            data = {**data, **self.frozen_on.possible}
        value = self.values(memorize_state, data)
        boxed = hasattr(value, "contrast")
        cells = value.data if boxed else value
        if not boxed and np.ndim(cells) == 0:
            raise FormulaError(
                f"{self.name()} is a single value, not a column. Is it missing from the data?"
            )
        kind = getattr(cells, "dtype", np.dtype(float)).kind
        if kind in "mM":
            raise DataError(f"{self.name()} holds dates or durations. Convert it to a number.")
        if not boxed and kind not in "OUS":
            return value
        # Given categories, patsy reads the levels at once instead of looping over rows.
        cells = pd.Categorical(cells)
        if len(cells.categories) > MAX_COLUMNS:
            raise DataError(
                f"{self.name()} has {len(cells.categories):,} categories, and the limit is "
                f"{MAX_COLUMNS:,}. If it identifies subjects, pass it as groups=."
            )
        if boxed:
            value.data = cells
        return value if boxed else cells

    def values(self, state: Any, data: Any) -> Any:
        with self._explained():
            return super().eval(state, data)

    def memorize_chunk(self, state: Any, which_pass: int, data: Any) -> None:
        with self._explained():
            sample = self.frozen_on.splines.get(self.expression)
            super().memorize_chunk(state, which_pass, sample or data)

    def memorize_finish(self, state: Any, which_pass: int) -> None:
        with self._explained():
            super().memorize_finish(state, which_pass)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Report a failure under the user's name for the factor, not the rewritten one."""
        try:
            with np.errstate(all="ignore"):
                yield
        except (patsy.PatsyError, ValueError) as error:
            cause = error.__cause__ or error
            if isinstance(cause, NotImplementedError) and "knots" in str(cause):
                raise FormulaError(
                    f"{self.name()} has no value beyond its outer knots, where censored values "
                    "can lie. Use cr(..., df=4, constraints='center'), which continues as a line."
                ) from None
            raise FormulaError(f"Cannot evaluate {self.name()}: {cause}") from cause


@dataclass(frozen=True)
class _Piece:
    """One factor's part in a column of the design: a column of its values, or a contrast."""

    factor: Expression
    column: int
    contrast: Array | None

    def of(self, values: Mapping[Expression, Array]) -> Array:
        value = values[self.factor]
        return value[:, self.column] if self.contrast is None else self.contrast[value]


class Terms:
    """The columns that a list of terms makes.

    patsy chooses the coding and the names. The products are formed here, so that
    the factors that hold X can be evaluated alone, at many values for each row.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        namespace: Namespace,
        columns: Mapping[str, Any],
        first: int = 0,
        frozen_on: FrozenOn | None = None,
    ) -> None:
        """`first` is 1 to leave out the intercept, and yet code the factors as if it were there."""
        frozen_on = frozen_on or FrozenOn()
        self._recipe, self.namespace = (terms, namespace, columns, first, frozen_on), namespace
        description = [patsy.Term([_Factor(f, frozen_on) for f in term]) for term in terms]
        try:
            (info,) = patsy.design_matrix_builders(
                [description], lambda: iter([columns]), patsy.EvalEnvironment([namespace])
            )
        except patsy.PatsyError as error:
            raise FormulaError(f"The terms cannot be coded: {error.message}") from error
        self.has_baseline = bool(first)
        self.names = tuple(info.column_names[first:])
        #: The names of each term's columns.
        self.by_term = {term: info.column_names[own] for term, own in info.term_name_slices.items()}
        self._infos = {factor.expression: found for factor, found in info.factor_infos.items()}
        self.pieces = [
            # In an interaction, patsy runs through the first factor's columns fastest.
            tuple(reversed(pieces))
            for subterms in info.term_codings.values()
            for subterm in subterms
            for pieces in itertools.product(
                *(self._choices(subterm, factor) for factor in reversed(subterm.factors))
            )
        ][first:]

    def __reduce__(self) -> tuple[Any, ...]:
        # patsy's objects refuse to be pickled, so freeze the terms again on loading.
        return Terms, self._recipe

    def _choices(self, subterm: Any, factor: _Factor) -> list[_Piece]:
        if factor in subterm.contrast_matrices:
            # A value of X that falls in no level has the position -1, and so gets NaN.
            matrix = subterm.contrast_matrices[factor].matrix
            return [
                _Piece(factor.expression, j, np.append(c, np.nan)) for j, c in enumerate(matrix.T)
            ]
        width = self._infos[factor.expression].num_columns
        return [_Piece(factor.expression, j, None) for j in range(width)]

    @property
    def columns(self) -> Mapping[str, Any]:
        """The columns that the terms were frozen on."""
        return self._recipe[2]

    @property
    def splines(self) -> list[Expression]:
        """The factors that hold a spline of X."""
        return [f for f in self.factors if self._infos[f].state["transforms"] and spline_calls(f)]

    @property
    def knots(self) -> dict[str, list[Array]]:
        """The knots of each spline in those factors."""
        return {factor.label: knots_in(self._infos[factor].state) for factor in self.splines}

    def with_knots(self, values: Sequence[Array]) -> Terms:
        """The same terms, with knots set on these values of each covariate; NaN has no say."""
        *rest, frozen_on = self._recipe
        samples = {f: knot_sample(f, self.columns, values, self.namespace) for f in self.splines}
        return Terms(*rest, replace(frozen_on, splines=samples))  # type: ignore[arg-type, call-arg]

    def undefined(self, factor: Expression, value: Array) -> Array:
        """The rows in which a factor's value is NaN, or is no level."""
        return value < 0 if self.is_categorical(factor) else np.isnan(value).sum(axis=1) > 0

    def is_categorical(self, factor: Expression) -> bool:
        """Whether a factor has levels."""
        return self._infos[factor].type == "categorical"

    def levels(self, factor: Expression) -> Sequence[Any] | None:
        """A factor's levels; None if it is numeric."""
        return self._infos[factor].categories

    @property
    def factors(self) -> list[Expression]:
        """Every distinct factor."""
        return list(self._infos)

    def evaluate(self, factor: Expression, columns: Mapping[str, Any]) -> Array:
        """A factor's values: a matrix of numbers, or the position of each row's level."""
        info = self._infos[factor]
        value = info.factor.values(info.state, columns)
        if info.type == "numerical":
            try:
                numbers = np.asarray(value, dtype=float)
            except (TypeError, ValueError):
                raise DataError(f"{factor.label} held numbers in the fit, but is text.") from None
            return numbers.reshape(len(numbers), info.num_columns)
        cells = value.data if hasattr(value, "contrast") else value
        if cells.dtype == bool and tuple(info.categories) == (False, True):
            return np.asarray(cells).astype(np.intp)
        cells = pd.Categorical(cells)
        known = pd.Index(info.categories, dtype=object).get_indexer(cells.categories.astype(object))
        codes = np.append(known, -1)[cells.codes]
        if ((codes < 0) & (cells.codes >= 0)).any() and not factor.true_values:
            raise DataError(
                f"{factor.label} holds {listing(cells[codes < 0].dropna().unique())}, not among "
                f"the levels of the fit: {listing(info.categories, 12)}."
            )
        return codes

    def observed_values(
        self, columns: Mapping[str, Any], labels: pd.Index
    ) -> dict[Expression, Array]:
        """The values of every factor that holds no X."""
        values = {f: self.evaluate(f, columns) for f in self.factors if not f.true_values}
        for factor, value in values.items():
            numbers = np.where(value < 0, np.nan, 0) if self.is_categorical(factor) else value
            require_finite(numbers, factor.label, labels)
        return values

    def products(self, values: Mapping[Expression, Array], n: int) -> Array:
        """The design, leaving out of each product any factor that is not in `values`."""
        if len(self.names) > MAX_COLUMNS or n * len(self.names) > MAX_CELLS:
            raise DataError(
                f"The design would have {n:,} rows and {len(self.names):,} columns. The limits "
                f"are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Use fewer terms or rows."
            )
        matrix = np.ones((n, len(self.names)), order="F")
        for column, pieces in zip(matrix.T, self.pieces):
            for piece in pieces:
                if piece.factor in values:
                    column *= piece.of(values)
        return matrix

    def require_row_wise(self, factors: Sequence[Expression]) -> None:
        """Refuse a factor whose value in one row depends on the other rows."""
        columns = self.columns
        for factor in factors:
            if factor.code.isidentifier():
                continue
            whole = self.evaluate(factor, columns)
            first = whole.reshape(len(whole), -1)[:, 0]
            # Rows at either extreme, once alone, show up any comparison with a mean or a median.
            extremes = np.repeat([[first.argmin()], [first.argmax()]], 2, axis=1)
            for rows in (np.linspace(len(whole) - 1, 0, 5).astype(int), *extremes):
                some = {alias: column.take(rows) for alias, column in columns.items()}
                try:
                    part = self.evaluate(factor, some)
                except FormulaError:
                    part = whole[:0]
                same = len(part) == len(rows) and np.allclose(
                    part, whole[rows], rtol=1e-9, atol=1e-12 * np.abs(part).max(), equal_nan=True
                )
                # Levels that were cut from the values themselves match no others.
                if not same or (self.is_categorical(factor) and (whole < 0).all()):
                    raise FormulaError(
                        f"{factor.label} is not computed row by row: its value in one row depends "
                        "on the others, so it has no meaning at a new value. Use center() or "
                        "standardize(), or write the constant itself."
                    )


def require_finite(values: Array, label: str, labels: pd.Index, among: Array | None = None) -> None:
    """Refuse a term that is infinite or undefined (inf or NaN) in some row."""
    if not np.isfinite(values).all():
        bad = ~np.isfinite(values).reshape(len(values), -1).all(axis=1)
        bad = bad if among is None else bad & among
        if bad.any():
            raise DataError(
                f"{label} is infinite or undefined (inf or NaN) "
                f"in {which_rows(bad, labels)}. Correct or remove those rows; a logarithm, for "
                "one, needs values above zero, and categories need edges that span the values."
            )


def constraint_matrix(names: Sequence[str], hypotheses: Any) -> tuple[Array, Array]:
    """R and q of the hypotheses R b = q, given as statsmodels takes them."""
    try:
        constraint = patsy.DesignInfo(list(names)).linear_constraint(hypotheses)
    except (patsy.PatsyError, ValueError) as error:
        raise FormulaError(
            f"Cannot read the hypothesis: {error}. The coefficients are {listing(names, 20)}."
        ) from None
    return constraint.coefs, constraint.constants.ravel()
