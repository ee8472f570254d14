"""Laboratory strings: ``3.2``, ``<0.5``, ``>100``, ``10-20``, ``ND``."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from censreg.errors import DataError, listing, require_choice, which_rows
from censreg.typing import Array

_BELOW, _ABOVE, _MINUS = "<\u2264", ">\u2265", "\u2212"
_LIMIT = r"l?lo[dq]|[mr]?dl|rl|mrl|ql"
_NON_DETECT = (
    rf"(?:[{_BELOW}]=?|below)\s*(?:{_LIMIT}|detection(?: limit)?)|n[./]?d\.?|bdl|blo[dq]|b[lq][lq]"
    r"|non[- ]?detect(?:ed)?|not detected|undetect(?:ed|able)"
)


def read_lab_text(column: pd.Series, labels: Any, decimal: str = ".") -> tuple[Array, Array]:
    """Lower and upper bounds of each cell.

    A blank gives two NaN. A non-detect that states no limit gives two -inf.
    """
    require_choice("decimal", decimal, (".", ","))
    # Results repeat, so each distinct cell is read once.
    codes, distinct = pd.factorize(column)
    cells = pd.Series(distinct)
    if types.infer_dtype(cells) != "string":
        cells = cells.astype(object).map(lambda cell: _spell(cell, decimal))
    lower, upper, understood = _parse(cells.astype(str).str.strip(), decimal)
    if not understood.all():
        bad = np.append(~understood, False)[codes]
        found = cells[~understood]
        other = "," if decimal == "." else "."
        hint = ""
        if found.str.contains(rf"[0-9][{other}][0-9]").any():
            hint = (
                f" If {other!r} is the decimal mark, pass decimal={other!r}; "
                "if it separates thousands, remove it."
            )
        raise DataError(
            f"{column.name!r} holds text that is not a result in {which_rows(bad, labels)}: "
            f"{listing(found)}. A cell may be blank, or like 3.2, <0.5, >100, 10-20 or ND.{hint}"
        )
    return np.append(lower, np.nan)[codes], np.append(upper, np.nan)[codes]


def _spell(cell: Any, decimal: str) -> str:
    """A number stored among text, written as the text is."""
    return cell if isinstance(cell, str) else str(cell).replace(".", decimal)


def _parse(text: pd.Series, decimal: str) -> tuple[Array, Array, Array]:
    mark = re.escape(decimal)
    number = rf"[-+{_MINUS}]?(?:[0-9]+{mark}?[0-9]*|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?"

    def floats(digits: pd.Series) -> Array:
        return digits.str.replace(decimal, ".").str.replace(_MINUS, "-").astype(float).to_numpy()

    lower, upper = np.full((2, len(text)), np.nan)
    single = text.str.fullmatch(rf"(?:[{_BELOW}{_ABOVE}]=?[ \t\xa0]*)?{number}").to_numpy(bool)
    signed = text[single]
    value = floats(signed.str.lstrip(f"{_BELOW}{_ABOVE}= \t\xa0"))
    lower[single] = np.where(signed.str.startswith(tuple(_BELOW)), -np.inf, value)
    upper[single] = np.where(signed.str.startswith(tuple(_ABOVE)), np.inf, value)
    understood = single.copy()
    understood[single] = np.isfinite(value)

    rest = np.flatnonzero(~single)
    if len(rest):
        other = text.iloc[rest]
        ends = other.str.extract(rf"^({number})\s*(?:-|\u2013|to)\s*({number})$").dropna()
        low, high = floats(ends[0]), floats(ends[1])
        lower[ends.index], upper[ends.index] = low, high
        understood[ends.index] = (low <= high) & np.isfinite(low) & np.isfinite(high)
        absent = rest[other.str.lower().str.fullmatch(_NON_DETECT).to_numpy(bool)]
        lower[absent] = upper[absent] = -np.inf
        understood[absent] = understood[rest[(other == "").to_numpy(bool)]] = True
    return lower, upper, understood
