"""Results and survey answers as text: ``3.2``, ``<0.5``, ``10-20``, ``ND``, ``$200,000 and up``."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from censreg.errors import DataError, OptionError, listing, require_choice, which_rows
from censreg.typing import Array

_BELOW, _ABOVE, _MINUS = "<\u2264", ">\u2265", "\u2212"
#: The side of a cell that states no limit. The last two are beyond the only limit given; failing
#: that, a non-detect lies below, and a reaction that never crossed its threshold lies above.
BELOW, ABOVE, NON_DETECT, NO_CYCLE = "<", ">", "non-detect", "no cycle"
_LIMIT = r"(?:[lu]?lo[dq]|[mr]?dl|rl|mrl|ql|detection(?: limit)?|range)"
_WORDS = {
    BELOW: rf"(?:[{_BELOW}]=?|below)\s*{_LIMIT}|bdl|blo[dq]|b[lq][lq]",
    ABOVE: rf"(?:[{_ABOVE}]=?|above|over)\s*{_LIMIT}|alq|tntc",
    NON_DETECT: r"n[./]?d\.?|non[- ]?detect(?:ed)?|not detected|undetect(?:ed|able)",
    NO_CYCLE: r"undetermined|no c[tq]",
}
#: From the ways in which surveys, titres and pandas write a bound or a range, to the plain ones.
_REWRITES = (
    (r"[$\u00a3\u00a5\u20ac]", ""),
    (r"(?<![0-9.,])1\s*:\s*(?=[1-9])", ""),
    (r"^(?:under|below|less than|lower than|fewer than|up to|at most)\s*", "<"),
    (r"^(?:over|above|more than|greater than|at least)\s*", ">"),
    (r"^(.*[0-9])\s*(?:\+|(?:and|or) (?:up|over|above|more|older|higher))$", r">\1"),
    (r"^(.*[0-9])\s*(?:and|or) (?:under|below|less|fewer|younger|lower)$", r"<\1"),
    (r"\s*to (?:under|less than)\s*|\s*(?:-|to)\s*<\s*", " to "),
    (r"^[(\[](\S+), (\S+)[)\]]$", r"\1 to \2"),
    (r"^-inf to ", "<"),
    (r"^(\S+) to inf$", r">\1"),
)


@dataclass(frozen=True)
class Notation:
    """How numbers are written."""

    decimal: str = "."
    thousands: str | None = None

    def __post_init__(self) -> None:
        require_choice("decimal", self.decimal, (".", ","))
        require_choice("thousands", self.thousands, (None, ",", ".", " ", "'"))
        if self.thousands == self.decimal:
            raise OptionError(
                f"thousands= and decimal= are both {self.decimal!r}. Give each its own mark, as in "
                "thousands='.', decimal=','."
            )

    def ungrouped(self, text: pd.Series) -> pd.Series:
        """The text without the marks that stand between proper groups of three digits."""
        if self.thousands is None:
            return text
        mark = "[ \xa0\u202f]" if self.thousands == " " else re.escape(self.thousands)
        grouped = rf"(?<![0-9.,])[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+(?![0-9])"
        return text.str.replace(grouped, lambda found: re.sub(mark, "", found[0]), regex=True)


def read_lab_text(
    column: pd.Series, labels: pd.Index, notation: Notation, words: bool = True
) -> tuple[Array, Array, Array]:
    """Each cell's lower and upper bounds, and the side of any that states none.

    A blank, or a cell that states no bound, gives two NaN. Without `words`, the error for a bad
    cell asks for plain numbers.
    """
    # Results repeat, so each distinct cell is read once.
    codes, distinct = pd.factorize(column)
    cells = pd.Series(distinct)
    if types.infer_dtype(cells) != "string":
        cells = cells.astype(object).map(lambda cell: _spell(cell, notation.decimal))
    lower, upper, sides, understood = _parse(cells.astype(str).str.strip(), notation)
    if not words:
        understood &= (sides == "") & ~(lower < upper)
    if not understood.all():
        found, where = cells[~understood], which_rows(np.append(~understood, False)[codes], labels)
        if not words:
            raise DataError(
                f"{column.name!r} must hold plain numbers, but holds {listing(found)} in {where}. "
                "Correct those cells, or blank them to make them missing."
            )
        raise DataError(
            f"{column.name!r} holds text that is not a result in {where}: {listing(found)}. A cell "
            f"may be blank, or like 3.2, <0.5, >100, 10-20 or ND. {_remedy(found, notation)}"
        )
    return (
        np.append(lower, np.nan)[codes],
        np.append(upper, np.nan)[codes],
        np.append(sides, "")[codes],
    )


def _remedy(found: pd.Series, notation: Notation) -> str:
    other = "," if notation.decimal == "." else "."
    if notation.thousands is None and found.str.contains(rf"[0-9][{other}][0-9]").any():
        return (
            f"If {other!r} is the decimal mark, pass decimal={other!r}; if it separates "
            f"thousands, pass thousands={other!r}."
        )
    return (
        f"Correct those cells, or say what they mean: codes={{{found.iloc[0]!r}: None}} makes one "
        "missing, and '<' or '>' puts it beyond a limit."
    )


def _spell(cell: Any, decimal: str) -> str:
    """A number or an interval stored among text, written as the text is."""
    return cell if isinstance(cell, str) else str(cell).replace(".", decimal)


def _parse(text: pd.Series, notation: Notation) -> tuple[Array, Array, Array, Array]:
    lower, upper = _single(text, notation.decimal)
    understood, sides = ~np.isnan(lower), np.full(len(text), "", object)
    if len(rest := np.flatnonzero(~understood)):
        # As objects, since Arrow's regular expressions cannot look behind.
        other = text.iloc[rest].astype(object).str.lower().str.replace(r"\s+", " ", regex=True)
        for side, pattern in _WORDS.items():
            sides[rest[other.str.fullmatch(pattern).to_numpy(bool)]] = side
        blank, other = (other == "").to_numpy(bool), notation.ungrouped(other)
        for pattern, plain in _REWRITES:
            other = other.str.replace(pattern, plain, regex=True).str.strip()
        lower[rest], upper[rest] = np.fmin(
            _single(other, notation.decimal), _range(other, notation.decimal)
        )
        understood[rest] = blank | (sides[rest] != "") | (lower[rest] <= upper[rest])
    return lower, upper, sides, understood


def _number(decimal: str) -> str:
    mark = re.escape(decimal)
    return rf"[-+{_MINUS}]?(?:[0-9]+{mark}?[0-9]*|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?"


def _floats(digits: pd.Series, decimal: str) -> Array:
    """NaN for a number too large to hold."""
    found = digits.str.replace(decimal, ".").str.replace(_MINUS, "-").astype(float).to_numpy()
    return np.where(np.isfinite(found), found, np.nan)


def _single(text: pd.Series, decimal: str) -> Array:
    """The two bounds of each cell that is a number, with or without a sign of inequality."""
    ends = np.full((2, len(text)), np.nan)
    pattern = rf"(?:[{_BELOW}{_ABOVE}]=?[ \t\xa0]*)?{_number(decimal)}"
    signed = text[single := text.str.fullmatch(pattern).to_numpy(bool)]
    value = _floats(signed.str.lstrip(f"{_BELOW}{_ABOVE}= \t\xa0"), decimal)
    ends[0, single] = value + np.where(signed.str.startswith(tuple(_BELOW)), -np.inf, 0)
    ends[1, single] = value + np.where(signed.str.startswith(tuple(_ABOVE)), np.inf, 0)
    return ends


def _range(text: pd.Series, decimal: str) -> Array:
    number = _number(decimal)
    ends = text.str.extract(rf"^({number})\s*(?:[-\u2013\u2014]|to)\s*({number})$").fillna("nan")
    return np.array([_floats(ends[k].astype(object), decimal) for k in (0, 1)])
