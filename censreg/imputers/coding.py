"""A pipeline's raw columns as the covariates of a law."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from censreg.errors import DataError, which_rows
from censreg.reading.cells import read_numbers, refuse_numbers_as_text
from censreg.reading.plausibility import warn_of_like_levels
from censreg.reading.table import is_text, tidy
from censreg.typing import Array

#: A column with more levels is likelier to name the rows than to describe them.
MOST_LEVELS = 100


@dataclass(frozen=True, eq=False)
class Coding:
    """Levels become indicators. A missing value becomes the mean, with an indicator of its own.

    A level that the fit never saw counts as the mean too.
    """

    name: str
    levels: pd.Index | None
    means: Array
    has_gaps: bool

    @classmethod
    def of(cls, column: pd.Series, weights: Array, labels: pd.Index) -> Coding:
        """Learn a column's coding from the rows that have a weight."""
        name, levels = str(column.name), None
        if not isinstance(column.dtype, pd.CategoricalDtype):
            refuse_numbers_as_text(column, labels)
        known = (column := tidy(column)).notna().to_numpy() & (weights > 0)
        if is_text(column):
            levels = column[known].cat.remove_unused_categories().cat.categories
            warn_of_like_levels(repr(name), levels)
            if len(levels) > MOST_LEVELS:
                raise DataError(
                    f"The covariate {name!r} has {len(levels):,} levels, and the limit is "
                    f"{MOST_LEVELS}. Leave it out with covariates=[...]."
                )
        values = _numbers(column, levels, labels)[:, known]
        means = values @ weights[known] / (weights[known].sum() or 1)
        return cls(name, levels, means, bool((~known & (weights > 0)).any()))

    @property
    def names(self) -> list[str]:
        """The names of the coded columns."""
        own = (
            [self.name] if self.levels is None else [f"{self.name}[T.{k}]" for k in self.levels[1:]]
        )
        return own + [f"{self.name} is missing"] * self.has_gaps

    def apply(self, column: pd.Series, labels: pd.Index) -> list[Array]:
        """The coded columns."""
        values = _numbers(column := tidy(column), self.levels, labels)
        filled = np.where(np.isnan(values), self.means[:, None], values)
        return [*filled, *([column.isna().to_numpy(float)] if self.has_gaps else [])]


def _numbers(column: pd.Series, levels: pd.Index | None, labels: pd.Index) -> Array:
    if levels is not None:
        codes = levels.astype(object).get_indexer(column.astype(object))
        return np.where(codes < 0, np.nan, codes == np.arange(1, len(levels))[:, None])
    values = read_numbers(column, labels)
    if np.isinf(values).any():
        raise DataError(
            f"The covariate {column.name!r} is infinite (inf) in "
            f"{which_rows(np.isinf(values), labels)}. Correct those rows, or make them NaN."
        )
    return values[None]
