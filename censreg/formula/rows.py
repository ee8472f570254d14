"""The rows of a table that a model can use, with its censored variables read."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from censreg.censored import Censored
from censreg.errors import DataError, listing, which_rows
from censreg.formula.namespace import Namespace
from censreg.formula.syntax import CensCall, Expression
from censreg.reading.forms import COLUMN_KEYWORDS, read_censored
from censreg.reading.table import Table, as_series, complete_rows, is_text, tidy
from censreg.typing import Array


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
        aliases: Iterable[str],
        calls: Sequence[CensCall],
        extras: Mapping[str, pd.Series],
        *,
        outside: Mapping[Any, pd.Series] | None = None,
        wanted: Array | None = None,
        training: bool = False,
        missing: str = "drop",
    ) -> Rows:
        """Read columns, ``cens()`` calls and options such as weights, and drop rows once."""

        def fetch(alias: str) -> pd.Series:
            name = self.names[alias]
            return outside[name] if outside and name in outside else table.column(name)

        plain = {alias: tidy(fetch(alias)) for alias in aliases}
        extras = {key: tidy(column) for key, column in extras.items()}
        gaps = {str(c.name): c.isna().to_numpy() for c in (*plain.values(), *extras.values())}
        censored = []
        for call in calls:
            keywords = {
                key: self._argument(key, expression, {a: fetch(a) for a in expression.columns})
                for key, expression in call.keywords
            }
            censored.append(read_censored(keywords, call.label, table.index, training))
            gaps[call.label] = censored[-1].missing
        wanted = np.ones(len(table), bool) if wanted is None else wanted
        gaps = {name: gap & wanted for name, gap in gaps.items() if (gap & wanted).any()}
        if gaps and missing == "raise":
            name, gap = next(iter(gaps.items()))
            raise DataError(
                f"{name} is missing (NaN) in {which_rows(gap, table.index)}. Fill "
                "those in, or pass "
                "missing='drop'."
            )
        kept = np.flatnonzero(np.logical_and.reduce([wanted, *(~gap for gap in gaps.values())]))
        if training and len(kept) == 0:
            cause = f": every one lacks some of {listing(gaps)}" if gaps else ""
            raise DataError(f"The data have no rows to fit{cause}.")
        whole = len(kept) == len(table)
        rows = slice(None) if whole else kept
        return Rows(
            kept,
            table.index[rows],
            {alias: complete_rows(column, rows) for alias, column in plain.items()},
            [x if whole else x.take(kept) for x in censored],
            {key: complete_rows(column, rows) for key, column in extras.items()},
            {name: int(gap.sum()) for name, gap in gaps.items()},
        )

    def _argument(self, key: str, expression: Expression, inputs: dict[str, pd.Series]) -> Any:
        if expression.code in inputs:
            return inputs[expression.code]
        inputs = {alias: tidy(column) for alias, column in inputs.items()}
        value = self.namespace.evaluate(expression.code, inputs, expression.label)
        if key not in COLUMN_KEYWORDS or np.ndim(value) == 0:
            return value
        column = as_series(value, expression.label)
        if key in ("observed", "censored"):
            for alias in _compared(expression):
                column = _keep_gaps(column, inputs[alias])
        return column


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
