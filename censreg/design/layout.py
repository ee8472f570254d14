"""Signs that the data were gathered or stored in a way that the formula does not state."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from censreg.design.rows import Rows
from censreg.design.syntax import CensCall, Expression
from censreg.reading.censored import Censored
from censreg.reading.table import Table
from censreg.typing import Array

#: Subjects whose bounds must move together before that is more than chance.
_SUBJECTS = 5
#: The correlation, within subjects, above which a value is a clock's reading.
_IN_STEP = 0.95


def likely_entries(
    factors: Sequence[Expression], calls: Sequence[CensCall], rows: Rows
) -> list[tuple[str, str]]:
    """Columns that share an expression with X, and that no row's X falls below."""
    found = []
    for factor in factors:
        for j in factor.true_values:
            x = rows.censored[j]
            if "entry" in dict(calls[j].keywords):
                continue
            for column in (rows.columns[alias] for alias in factor.columns):
                continuous = column.dtype.kind in "if" and column.nunique() > 2
                if continuous and (x.recorded >= column.to_numpy()).all():
                    found.append((x.name, str(column.name)))
    return found


def data_parts(mean: Expression, parameters: Collection[str]) -> list[Expression]:
    """The pieces of a nonlinear mean that hold no parameter; all of it, if it is one call."""
    tree = ast.parse(mean.code, mode="eval").body
    if isinstance(tree, ast.Call) and ast.unparse(tree.func) == "mean":
        return [mean]
    pieces = (ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.BinOp))
    return [
        Expression(code, code)
        for code in pieces
        if not set(re.findall(r"\w+", code)) & set(parameters)
    ]


def one_row_each(groups: Array) -> Array:
    """For each row, the same one of its group's rows."""
    chosen = np.zeros(groups.max() + 1, int)
    chosen[groups] = np.arange(len(groups))
    return chosen[groups]


def by_subject(x: Sequence[Censored], groups: Array | None) -> list[Censored] | None:
    """The covariates with one pair of bounds for each subject, if only rounding parts its rows."""
    if groups is None or groups.max() + 1 == len(groups):
        return None
    rows = one_row_each(groups)
    shared = [replace(each, lower=each.lower[rows], upper=each.upper[rows]) for each in x]
    same = all(
        np.allclose([a.lower, a.upper], [b.lower, b.upper], rtol=0, atol=1e-12 * a.size)
        for a, b in zip(x, shared)
    )
    return shared if same else None


def countdown_advice(x: Censored, groups: Array, table: Table, kept: Array) -> str | None:
    """What to write, if X is the time from each visit to an event that the subject has once."""
    rows, widths = one_row_each(groups), x.upper - x.lower
    moving = ~x.exact & (np.abs(x.recorded - x.recorded[rows]) > 1e-9 * x.size)
    # Such a time is known equally well at every visit.
    if len(np.unique(groups[moving])) < _SUBJECTS or not np.allclose(widths, widths[rows]):
        return None
    counts = np.bincount(groups)

    def changes(values: Array) -> Array:
        return values - (np.bincount(groups, values) / counts)[groups]

    own, best, clock, slope = changes(x.recorded), _IN_STEP, "visit_time", -1.0
    for name in table.names:
        column = table.column(name)
        if not pd.api.types.is_numeric_dtype(column):
            continue
        values = column.to_numpy(dtype=float, na_value=np.nan)[kept]
        # The columns that hold the bounds keep in step with them, but are no clock.
        if not np.isfinite(values).all() or ((values == x.lower) | (values == x.upper)).all():
            continue
        other = changes(values)
        correlation = abs(own @ other) / np.sqrt((own @ own) * (other @ other) + 1e-300)
        if correlation > best:
            best, clock, slope = correlation, str(name), float(own @ other / (other @ other))
    if best == _IN_STEP and not np.isinf(widths[moving]).any():
        return None
    reading = clock if np.isclose(abs(slope), 1, atol=0.02) else f"{abs(slope):.4g} * {clock}"
    date, term = (
        (f"value + {reading}", f"I(cens(date, ...) - {reading})")
        if slope < 0
        else (f"{reading} - value", f"I({reading} - cens(date, ...))")
    )
    return (
        f"{x.name} looks like the time between each visit and one event, stored once per visit. "
        f"Store the event's own date, {date}, the same on all of a subject's rows, and write "
        f"{term}. The censored subjects' changes then count too."
    )
