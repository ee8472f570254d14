"""Numbers and flags, read strictly."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from censreg.errors import DataError, listing, which_rows
from censreg.reading.labtext import read_lab_text
from censreg.reading.table import is_text, tidy
from censreg.typing import Array


def read_numbers(column: pd.Series, labels: Any, decimal: str = ".") -> Array:
    """A column as floats, NaN where it is missing."""
    if column.dtype.kind in "mM":
        raise DataError(
            f"{column.name!r} holds dates or durations. Convert it to a number first, "
            "such as (end - start).dt.days."
        )
    if not is_text(column):
        return column.to_numpy(dtype=float, na_value=np.nan)
    lower, upper = read_lab_text(column, labels, decimal)
    bounded = (lower != upper) & ~np.isnan(lower)
    if bounded.any():
        raise DataError(
            f"{column.name!r} must hold plain numbers, but {which_rows(bounded, labels)} hold "
            f"{listing(column[bounded].unique())}."
        )
    return lower


def read_flag(column: pd.Series, labels: Any, meaning: str) -> Array:
    """A flag as 1.0, 0.0 or NaN; `meaning` is what 1 stands for."""
    column = tidy(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        # Spreadsheets and R write booleans as TRUE and FALSE.
        spelled = column.cat.categories.astype(str).str.lower()
        known = spelled.map({"true": 1, "1": 1, "1.0": 1, "false": 0, "0": 0, "0.0": 0})
        flag = np.append(np.nan_to_num(known.to_numpy(float), nan=-1), np.nan)[column.cat.codes]
    else:
        flag = read_numbers(column, labels)
    bad = (flag != 0) & (flag != 1) & ~np.isnan(flag)
    if not bad.any():
        return flag
    name, example = column.name, column[bad].iloc[0]
    term = name if str(name).isidentifier() else f"Q({name!r})"
    if not is_text(column) and np.allclose(flag[bad], flag[bad].round().clip(0, 1), atol=1e-6):
        remedy = f"If these are rounding errors, write {term} > 0.5."
    else:
        remedy = f"If {listing([example])} means {meaning}, write {term} == {listing([example])}."
    raise DataError(
        f"The flag {name!r} must be 1 or True ({meaning}) or else 0 or False, but it holds "
        f"{listing(column.dropna().unique(), 6)}, and {which_rows(bad, labels)} are neither. "
        f"{remedy}"
    )
