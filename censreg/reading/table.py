"""One view of any data frame, or dict of arrays."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api import types

from censreg.errors import DataError, listing
from censreg.typing import Array, Frame


class Table:
    """Read-only access to the columns of the caller's data, by name and by position."""

    def __init__(self, data: Frame) -> None:
        #: Structured arrays in a dict, such as scikit-survival's outcomes.
        self.records: dict[Any, Array] = {}
        if isinstance(data, np.ndarray) and data.dtype.names:
            data = pd.DataFrame(data)
        elif isinstance(data, Mapping):
            try:
                self.records = {
                    k: v for k, v in data.items() if isinstance(v, np.ndarray) and v.dtype.names
                }
                data = pd.DataFrame({k: v for k, v in data.items() if k not in self.records})
            except ValueError as error:
                raise DataError(f"The columns of data do not form a table: {error}.") from None
        elif not isinstance(data, pd.DataFrame):
            frame = nw.from_native(data, pass_through=True)
            if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
                raise DataError(
                    "data must be a data frame, such as one of pandas, polars or Arrow, or a dict "
                    f"of arrays, not {type(data).__name__}."
                )
            data = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
        self._data = data
        self.names = list(data.columns)
        self.index = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(len(data))
        self._positional = isinstance(self.index, pd.RangeIndex) and self.index.equals(
            pd.RangeIndex(len(data))
        )

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: Any) -> bool:
        return name in self.names

    def column(self, name: Any) -> pd.Series:
        """A column, indexed by position."""
        if name not in self:
            raise DataError(self.absence(name))
        if self.names.count(name) > 1:
            raise DataError(f"The data have more than one column named {name!r}. Rename one.")
        column = self._data[name]
        if not isinstance(column, pd.Series):
            return _from_narwhals(column)
        return column if self._positional else column.reset_index(drop=True)

    def absence(self, name: Any) -> str:
        """Say that a column is not here, and what the caller may have meant."""
        known = {str(label).strip().lower(): label for label in self.names}
        close = difflib.get_close_matches(str(name).lower(), known, n=1)
        if close:
            return f"The data have no column {name!r}. Did you mean {known[close[0]]!r}?"
        return f"The data have no column {name!r}. Their columns are {listing(self.names, 12)}."

    def aligned(self, values: Any, option: str) -> pd.Series:
        """An option given as a column's name, as one value per row, or as one for all rows."""
        if isinstance(values, str):
            return self.column(values)
        if isinstance(values, Real) and option in ("offset", "exposure"):
            values = np.full(len(self), values)
        if isinstance(values, pd.Series) and not values.index.equals(self.index):
            # A Series says which row each value is for, so never pair it by position.
            if not (values.index.is_unique and self.index.isin(values.index).all()):
                raise DataError(
                    f"The index of {option} does not match the data's. "
                    "Give a column's name, or an array in the order of the rows."
                )
            values = values.loc[self.index]
        if np.ndim(values) != 1 or len(values) != len(self):
            raise DataError(
                f"{option} must be a column's name or hold one value for each of the "
                f"{len(self)} rows, but its shape is {np.shape(values)}."
            )
        return as_series(values, option)


def _from_narwhals(column: nw.Series[Any]) -> pd.Series:
    if column.implementation.is_pyarrow():
        # Arrow's own conversion keeps the order of a dictionary, and pandas' intervals.
        return column.to_native().to_pandas().rename(column.name)
    if column.dtype.is_nested():
        raise DataError(f"{column.name!r} holds lists or structs. Give each part its own column.")
    if isinstance(dtype := column.dtype, nw.Enum):
        cells = pd.Categorical(column.cast(nw.String).to_numpy(), dtype.categories, ordered=True)
        return pd.Series(cells, name=column.name)
    return pd.Series(column.to_numpy(), name=column.name)


def as_series(values: Any, name: str) -> pd.Series:
    """Any one-dimensional input as a Series indexed by position."""
    if isinstance(values, pd.Series):
        return values.reset_index(drop=True).rename(name)
    if not isinstance(values, pd.api.extensions.ExtensionArray | list | tuple):
        values = np.asarray(values)
    return pd.Series(values, name=name)


def is_text(column: pd.Series) -> bool:
    """Whether a column holds labels, or Python objects, and not numbers or dates."""
    return (column.dtype.kind or "O") in "OUS"


def tidy(column: pd.Series) -> pd.Series:
    """Text as categories without stray spaces, blank being missing; boxed numbers as numbers."""
    if not is_text(column):
        return column
    ordered = False
    if isinstance(column.dtype, pd.IntervalDtype):
        column = column.astype("category")
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, levels = column.cat.codes.to_numpy(), column.cat.categories
        ordered = column.cat.ordered
    else:
        if (kind := types.infer_dtype(column, skipna=True)).startswith("mixed"):
            # A spreadsheet's numbers come with empty strings for their blanks.
            column = column.mask(column.astype(str).str.strip() == "")
            kind = types.infer_dtype(column, skipna=True)
        if kind == "boolean":
            return column.astype("boolean")
        if kind == "integer":
            return column.astype("Int64")
        if kind in ("floating", "mixed-integer-float", "decimal", "empty"):
            return column.where(column.notna(), np.nan).astype(float)
        codes, levels = pd.factorize(column, sort=True)
    if types.infer_dtype(levels) == "string":
        stripped = levels.str.strip()
        if not stripped.equals(levels) or (stripped == "").any():
            keep_order = isinstance(column.dtype, pd.CategoricalDtype)
            merged, levels = pd.factorize(stripped.where(stripped != ""), sort=not keep_order)
            codes = np.append(merged, -1)[codes]
    return pd.Series(pd.Categorical.from_codes(codes, levels, ordered=ordered), name=column.name)


def some_rows(column: pd.Series, rows: Array | slice) -> pd.Series:
    """Some rows of a tidy column, in a NumPy dtype or as categories."""
    values = column.array[rows]
    if isinstance(values, pd.Categorical):
        return pd.Series(values.remove_unused_categories(), name=column.name)
    # Narrow integers would overflow in a term such as I(age**2).
    dtype = {"b": bool, "i": np.int64, "u": np.int64, "f": float}.get(column.dtype.kind)
    if dtype and pd.isna(values).any():
        return pd.Series(values.to_numpy(dtype=float, na_value=np.nan), name=column.name)
    return pd.Series(values.to_numpy(dtype=dtype) if dtype else values, name=column.name)


def completed_frame(frame: pd.DataFrame, targets: Sequence[Any], values: Array) -> pd.DataFrame:
    """A copy of a frame with one set of draws in the target columns."""
    completed = frame.copy()
    for name, column in zip(targets, values):
        completed[name] = column
    return completed
