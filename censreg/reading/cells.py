"""Numbers and flags, read strictly."""

from __future__ import annotations

from keyword import iskeyword
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from censreg.errors import DataError, listing, which_rows
from censreg.reading.labtext import Notation, read_lab_text
from censreg.reading.table import is_text, tidy
from censreg.typing import Array


def read_numbers(column: pd.Series, labels: pd.Index, notation: Notation | None = None) -> Array:
    """A column as floats, NaN where it is missing."""
    if column.dtype.kind in "mM":
        raise DataError(
            f"{column.name!r} holds dates or durations. Convert it to a number first, "
            "such as (end - start).dt.days."
        )
    if not is_text(column):
        return column.to_numpy(dtype=float, na_value=np.nan)
    return read_lab_text(column, labels, notation or Notation(), words=False)[0]


def read_flag(column: pd.Series, labels: pd.Index, meaning: str) -> Array:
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
    name, levels = column.name, list(pd.factorize(column.dropna().astype(object), sort=True)[1])
    raise DataError(
        f"The flag {name!r} must be 1 or True ({meaning}) or else 0 or False, but it holds "
        f"{listing(levels, 6)}, and {which_rows(bad, labels)} are neither. "
        + _flag_remedy(as_term(name), levels, meaning)
    )


def _flag_remedy(term: str, levels: list[Any], meaning: str) -> str:
    numbers = all(isinstance(level, Real) for level in levels)
    if numbers and np.allclose(levels, np.round(levels).clip(0, 1), atol=1e-6):
        return f"If these are rounding errors, write {term} > 0.5."
    first, last = (f"{level:g}" if numbers else repr(level) for level in (levels[0], levels[-1]))
    if len(levels) <= 2:
        return (
            f"Write {term} == {last} if {last} means {meaning}, or {term} == {first} if that does."
        )
    other = "censored" if meaning == "observed" else "exact"
    return (
        f"If every code but {first} means {meaning}, write {term} != {first}. Otherwise list those "
        f"that do, as in {term}.isin([...]); the rest count as {other}. Codes for both sides go in "
        "remark=, with codes=."
    )


def as_term(name: Any) -> str:
    """A column's name as a formula must write it."""
    return name if str(name).isidentifier() and not iskeyword(name) else f"Q({name!r})"


def refuse_numbers_as_text(column: pd.Series, labels: pd.Index) -> None:
    """Refuse a column of text that is mostly numbers, and quote the cells that are not."""
    codes, levels = pd.factorize(column)
    if not is_text(column) or types.is_numeric_dtype(levels := pd.Index(np.asarray(levels))):
        return
    text = levels.astype(str)
    if not text.str.fullmatch(r"[-+<>= ]*[0-9][0-9., ]*(?:[eE][-+]?[0-9]+)?").mean() > 0.5:
        return
    term, odd = as_term(column.name), np.isnan(pd.to_numeric(text, errors="coerce").to_numpy(float))
    if odd.any():
        found = f"{listing(text[odd])} in {which_rows(np.append(odd, False)[codes], labels)}"
        cause = (
            f"is mostly numbers, but holds {found}. Correct or blank those cells, and convert it"
        )
    else:
        cause = f"holds numbers stored as text ({listing(text)}). Convert it"
    raise DataError(
        f"{column.name!r} {cause} with pandas.to_numeric. Or write cens({term}) if it holds "
        f"results such as <0.5, or C({term}) if categories are meant."
    )
