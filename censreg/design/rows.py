"""The rows of a table that a model can use, with its censored variables read."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from censreg.design.namespace import Namespace, OnCopies
from censreg.design.syntax import CensCall, Expression, Term
from censreg.errors import DataError, FormulaError, MissingValueError, listing, which_rows
from censreg.reading.cells import refuse_numbers_as_text
from censreg.reading.censored import Censored
from censreg.reading.forms import COLUMN_KEYWORDS
from censreg.reading.table import Table, as_series, is_text, some_rows, tidy
from censreg.typing import Array

#: The functions of pandas and NumPy that are meant for missing values.
_GAP_WORDS = {
    "fillna", "ffill", "bfill", "interpolate", "combine_first", "nan_to_num", "fmax", "fmin",
    "isna", "isnull", "notna", "notnull", "isnan", "isfinite",
}  # fmt: skip


@dataclass
class Rows:
    """What is left once rows with a missing value are dropped."""

    #: Positions in the caller's data.
    kept: Array
    labels: pd.Index
    columns: dict[str, pd.Series]
    censored: list[Censored]
    extras: dict[str, pd.Series]
    #: How many rows lack each variable.
    gaps: dict[str, int]


@dataclass(frozen=True, eq=False)
class RowReader:
    """Reads a model's variables from the data that it is fitted to, or from new data."""

    namespace: Namespace
    #: From each alias to its column's name.
    names: dict[str, Any]

    def read(
        self,
        table: Table,
        factors: Iterable[Expression],
        calls: Sequence[CensCall],
        extras: Mapping[str, pd.Series],
        *,
        outside: Mapping[Any, pd.Series] | None = None,
        wanted: Array | None = None,
        training: bool = False,
        missing: str = "drop",
    ) -> Rows:
        """Read columns, ``cens()`` calls and options such as weights, and drop rows once."""

        # Rows that are not wanted are never read, so nothing in them can be an error.
        chosen = np.arange(len(table)) if wanted is None else np.flatnonzero(wanted)
        labels = table.index if len(chosen) == len(table) else table.index[chosen]

        def among(column: pd.Series) -> pd.Series:
            return (
                column if len(chosen) == len(table) else column.take(chosen).reset_index(drop=True)
            )

        def fetch(alias: str) -> pd.Series:
            name = self.names[alias]
            return among(outside[name] if outside and name in outside else table.column(name))

        factors = list(dict.fromkeys(factors))
        computed = {
            a for factor in factors if not _names_categories(factor) for a in factor.columns
        }
        plain = {
            a: _prepared(fetch(a), a in computed)
            for a in dict.fromkeys(a for f in factors for a in f.columns)
        }
        extras = {key: tidy(among(column)) for key, column in extras.items()}
        gaps = self._gaps(factors, plain) | {
            str(c.name): c.isna().to_numpy() for c in extras.values()
        }
        censored = []
        for call in calls:
            keywords = {
                key: self._argument(key, expression, {a: fetch(a) for a in expression.columns})
                for key, expression in call.keywords
            }
            censored.append(Censored.read(keywords, call.label, labels, training))
            gaps[call.label] = censored[-1].missing
        gaps = {name: gap for name, gap in gaps.items() if gap.any()}
        if gaps and missing == "raise":
            name, gap = next(iter(gaps.items()))
            raise MissingValueError(
                f"{name} is missing (NaN) in {which_rows(gap, labels)}.",
                "Fill those in, or pass missing='drop'.",
            )
        kept = np.flatnonzero(~np.logical_or.reduce([np.zeros(len(chosen), bool), *gaps.values()]))
        if training and len(kept) == 0:
            cause = f": every one lacks some of {listing(gaps)}" if gaps else ""
            raise DataError(f"The data have no rows to fit{cause}.")
        whole = len(kept) == len(chosen)
        rows = slice(None) if whole else kept
        return Rows(
            chosen[rows],
            labels[rows],
            {alias: some_rows(column, rows) for alias, column in plain.items()},
            [x if whole else x.take(kept) for x in censored],
            {key: some_rows(column, rows) for key, column in extras.items()},
            {name: int(gap.sum()) for name, gap in gaps.items()},
        )

    def _gaps(
        self, factors: Sequence[Expression], columns: Mapping[str, pd.Series]
    ) -> dict[str, Array]:
        """The rows that lack each column, unless every term that reads it makes up for that."""
        blank = {alias: column.isna().to_numpy() for alias, column in columns.items()}
        gaps: dict[str, Array] = {}
        for factor in factors:
            lost: Any = True
            if any(blank[a].any() for a in factor.columns) and self._minds_gaps(factor):
                with suppress(FormulaError):
                    inputs = {a: some_rows(columns[a], slice(None)) for a in factor.columns}
                    value = self.namespace.evaluate(factor.code, inputs, factor.label)
                    cells = np.asarray(value.data if hasattr(value, "contrast") else value)
                    lost = pd.isna(cells).reshape(len(cells), -1).any(axis=1)
            for alias in factor.columns:
                name = str(columns[alias].name)
                gaps[name] = gaps.get(name, False) | (blank[alias] & lost)
        return gaps

    def _minds_gaps(self, factor: Expression) -> bool:
        """Whether a term may deal with missing values itself. ``z > 0`` would only hide them."""
        return not factor.true_values and any(
            word in _GAP_WORDS or isinstance(self.namespace.get(word), OnCopies)
            for word in re.findall(r"\w+", factor.code)
        )

    def _argument(self, key: str, expression: Expression, inputs: dict[str, pd.Series]) -> Any:
        if expression.code in inputs:
            return inputs[expression.code]
        inputs = {alias: _prepared(column, True) for alias, column in inputs.items()}
        value = self.namespace.evaluate(expression.code, inputs, expression.label)
        if key not in COLUMN_KEYWORDS or np.ndim(value) == 0:
            return value
        column = as_series(value, expression.label)
        if key in ("observed", "censored"):
            for alias in _compared(expression):
                column = _keep_gaps(column, inputs[alias])
        return column


def _names_categories(factor: Expression) -> bool:
    """Whether a factor is a column by itself, or in ``C()``."""
    return re.fullmatch(r"_column_\d+|C\(_column_\d+(?:,.*)?\)", factor.code) is not None


def _prepared(column: pd.Series, computed: bool) -> pd.Series:
    """A tidy column. Text that a term computes with stays text, on which pandas acts otherwise."""
    found = tidy(column)
    was_text = is_text(found) and not isinstance(column.dtype, pd.CategoricalDtype)
    return found.astype(object) if computed and was_text else found


def _compared(expression: Expression) -> list[str]:
    """The columns that an expression compares, which turns a missing value into False."""
    tests = [
        operand
        for node in ast.walk(ast.parse(expression.code))
        for operand in (
            [node.left, *node.comparators]
            if isinstance(node, ast.Compare)
            else [node.value]
            if isinstance(node, ast.Attribute) and node.attr in ("isin", "eq", "ne")
            else []
        )
    ]
    return [alias for alias in expression.columns if alias in map(ast.unparse, tests)]


def _keep_gaps(flag: pd.Series, source: pd.Series) -> pd.Series:
    """A flag is missing where its source is, unless blank is the source's only other value."""
    gap = source.isna()
    if not gap.any() or (is_text(source) and flag[~gap].nunique() == 1):
        return flag
    return flag.astype("Float64").mask(gap)


@contextmanager
def quoting_bad_cells(terms: Iterable[Term], rows: Rows) -> Iterator[None]:
    """Refuse numbers stored as text in a bare column, or in any that keeps a term from working."""
    factors = [factor for term in terms for factor in term]
    for factor in factors:
        if factor.code in rows.columns:
            refuse_numbers_as_text(rows.columns[factor.code], rows.labels)
    try:
        yield
    except FormulaError:
        for alias in (a for f in factors if not _names_categories(f) for a in f.columns):
            refuse_numbers_as_text(rows.columns[alias], rows.labels)
        raise
