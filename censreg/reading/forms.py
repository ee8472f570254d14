"""The forms of ``cens()``: from values, flags, limits and remarks to bounds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from censreg.censored import Censored
from censreg.errors import DataError, OptionError, listing, require_choice, which_rows
from censreg.reading.cells import read_flag, read_numbers
from censreg.reading.labtext import read_lab_text
from censreg.reading.plausibility import check_flag
from censreg.reading.table import as_series, is_text, tidy
from censreg.typing import Array

#: Keywords that hold one value per row, and those that hold a setting.
COLUMN_KEYWORDS = (
    "value", "observed", "censored", "below", "above", "lower", "upper", "entry", "remark",
)  # fmt: skip
SETTING_KEYWORDS = ("side", "decimal", "codes")
_REMARKS = {"=": "=", "<": "<", "<=": "<", "\u2264": "<", ">": ">", ">=": ">", "\u2265": ">"}
#: Bounds that differ by less than this share of their size differ by rounding alone.
_SAME = 1e-10


def read_values(**keywords: Any) -> Censored:
    """Read ``cens()`` keywords that hold arrays or numbers."""
    first: Any = keywords.get("value")
    if np.ndim(first) != 1:
        raise DataError("Give a list, an array or a Series with one cell per row.")
    labels = first.index if isinstance(first, pd.Series) else pd.RangeIndex(np.size(first))
    name = str(getattr(first, "name", None) or "value")
    for key in set(keywords) & set(COLUMN_KEYWORDS):
        if np.ndim(keywords[key]):
            keywords[key] = as_series(keywords[key], name if key == "value" else key)
    return read_censored(keywords, name, labels)


def read_censored(
    keywords: Mapping[str, Any], name: str, labels: pd.Index, training: bool = False
) -> Censored:
    """Turn the keywords of one ``cens()`` call into bounds.

    Each column is a named Series or a single number. `training` adds the checks
    that need a whole sample, and would misjudge a few rows given for prediction.
    """
    given = {key: value for key, value in keywords.items() if value is not None}
    if given.get("entry") is False:
        del given["entry"]
    _check_form(given, name)
    reader = _Reader(given, labels)
    try:
        lower, upper = reader.ends() if "value" not in given else reader.values(training)
        x = _assemble(lower, upper, reader.numbers("entry"), name, labels)
        limits = [key for key in ("below", "above") if key in given]
        return replace(x, limit=reader.numbers(limits[0])) if len(limits) == 1 else x
    except DataError as error:
        raise DataError(f"In {name}: {error}") from None


def with_entry(x: Censored, entry: Array) -> Censored:
    """The same bounds, after a delayed entry."""
    try:
        return _assemble(x.lower, x.upper, entry, x.name, x.labels)
    except DataError as error:
        raise DataError(f"In {x.name}: {error}") from None


def _check_form(given: Mapping[str, Any], name: str) -> None:
    unknown = set(given) - {*COLUMN_KEYWORDS, *SETTING_KEYWORDS}
    marks = [key for key in ("observed", "censored", "remark") if key in given]
    ends = {"lower", "upper"} & set(given)
    problem = None
    if unknown:
        problem = f"the keywords are {listing(COLUMN_KEYWORDS + SETTING_KEYWORDS, 20)}"
    elif ends and (len(ends) < 2 or set(given) - ends - {"entry", "decimal"}):
        problem = "an interval takes both lower= and upper=, and no value, flag, side or limit"
    elif not ends and "value" not in given:
        problem = "give a value, or lower= and upper="
    elif len(marks) > 1:
        problem = f"give only one of {listing(marks)}"
    elif "side" in given and marks in ([], ["remark"]):
        problem = "side= goes with a flag; limits and remarks already say their side"
    elif "codes" in given and "remark" not in given:
        problem = "codes= explains the column given as remark="
    elif "side" in given:
        require_choice("side", given["side"], ("right", "left"))
        opposite = {"right": "below", "left": "above"}[given["side"]]
        if opposite in given:
            problem = f"side={given['side']!r} contradicts {opposite}=; leave side= out"
    if problem:
        raise OptionError(f"In {name}: {problem}.")


class _Reader:
    """The keywords of one call, read as needed."""

    def __init__(self, given: Mapping[str, Any], labels: pd.Index) -> None:
        self.given, self.labels = given, labels
        self.decimal = given.get("decimal", ".")

    def column(self, key: str) -> pd.Series:
        column = self.given[key]
        if not isinstance(column, pd.Series):
            if isinstance(column, str):
                raise DataError(f"{key}={column!r} is text. Write a column's name without quotes.")
            return pd.Series(np.full(len(self.labels), column), name=key)
        if len(column) != len(self.labels):
            raise DataError(f"{key} has {len(column)} values for {len(self.labels)} rows.")
        return column

    def numbers(self, key: str) -> Array | None:
        if key not in self.given:
            return None
        return read_numbers(self.column(key), self.labels, self.decimal)

    def ends(self) -> tuple[Array, Array]:
        lower, upper = self.numbers("lower"), self.numbers("upper")
        assert lower is not None and upper is not None
        return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)

    def values(self, training: bool) -> tuple[Array, Array]:
        column = self.column("value")
        below, above = self.numbers("below"), self.numbers("above")
        if below is not None and above is not None:
            self.refuse(below >= above, "below= is not less than above=", "Check their order")
        written = is_text(column)
        if written:
            lower, upper = read_lab_text(column, self.labels, self.decimal)
        else:
            lower = upper = read_numbers(column, self.labels)
            self.refuse(np.isinf(lower), f"{column.name!r} is infinite", "Record the bound instead")
        # Text such as "<0.5" says more than any flag or limit, and is kept as it is.
        stated = lower < upper
        unstated = upper == -np.inf
        value = np.where(stated | unstated, np.nan, lower) if written else lower
        marked = bool({"observed", "censored", "remark"} & set(self.given))
        if "remark" in self.given:
            left, right, unknown = self.remarks()
        elif marked:
            left, right, unknown = self.flagged(value, below, above, training)
        elif written or below is not None or above is not None:
            unknown = np.zeros(len(value), bool)
            left = unknown if below is None else value <= below
            right = unknown if above is None else value >= above
        else:
            raise DataError(
                f"nothing says which values of {column.name!r} are censored. Add a flag, "
                "or limits with below= or above=. If none is, use the column without cens()."
            )
        if marked:
            self.refuse(
                (stated | unstated) & ~(left | right | unknown),
                f"{column.name!r} holds a bound that the flag or remark calls exact",
                "Check which way round the flag is, or leave it out",
            )
        left, right = left | unstated, right & ~unstated
        top = value if below is None else np.where(np.isnan(below), value, below)
        bottom = value if above is None else np.where(np.isnan(above), value, above)
        self.refuse(
            unstated & np.isnan(top),
            f"{column.name!r} holds a non-detect without a limit",
            "Give the limit with below=",
        )
        low = np.where(left, -np.inf, np.where(right, bottom, value))
        high = np.where(right, np.inf, np.where(left, top, value))
        low[unknown] = np.nan
        return (
            (np.where(stated, lower, low), np.where(stated, upper, high))
            if written
            else (low, high)
        )

    def flagged(
        self, value: Array, below: Array | None, above: Array | None, training: bool
    ) -> tuple[Array, Array, Array]:
        key = "observed" if "observed" in self.given else "censored"
        column = self.column(key)
        flag = read_flag(column, self.labels, key)
        censored = flag == (key == "censored")
        unknown = np.isnan(flag)
        if training:
            side_assumed = below is None and above is None and "side" not in self.given
            check_flag(value, censored, ~censored & ~unknown, str(column.name), key, side_assumed)
        if below is not None and above is not None:
            left, right = censored & (value <= below), censored & (value >= above)
            self.refuse(
                censored & ~left & ~right,
                "the value is beyond neither limit, so its side is unknown,",
                "Give the sides with remark= and codes=",
            )
            return left, right, unknown
        is_left = below is not None or self.given.get("side") == "left"
        return censored & is_left, censored & (not is_left), unknown

    def remarks(self) -> tuple[Array, Array, Array]:
        column = tidy(self.column("remark"))
        codes = self.given.get("codes", {})
        if not isinstance(codes, Mapping) or not set(codes.values()) <= {*_REMARKS, "", None}:
            raise OptionError(
                "codes= must map each code to '<', '>', '=' or None for a missing value, "
                "as in codes={0: '=', 1: '<', 2: '>'}."
            )
        meanings = _REMARKS | {
            code: "missing" if sign is None else _REMARKS[sign or "="]
            for code, sign in codes.items()
        }
        positions, found = pd.factorize(column)
        # A blank beside "<" is a detected value; a blank among codes for all rows is a gap.
        blank = "missing" if any(sign == "=" for sign in codes.values()) else "="
        signs = np.array([*(meanings.get(code, "?") for code in found), blank])[positions]
        self.refuse(
            signs == "?",
            f"{column.name!r} holds {listing(code for code in found if code not in meanings)}",
            "Say what each code means, as in codes={'U': '<', 'J': '='}",
        )
        return signs == "<", signs == ">", signs == "missing"

    def refuse(self, bad: Array, cause: str, remedy: str) -> None:
        if bad.any():
            raise DataError(f"{cause} in {which_rows(bad, self.labels)}. {remedy}.")


def _assemble(
    lower: Array, upper: Array, entry: Array | None, name: str, labels: pd.Index
) -> Censored:
    with np.errstate(invalid="ignore"):
        width = upper - lower
    same = np.isfinite(width) & (np.abs(width) <= _SAME * np.abs(lower))
    upper = np.where(same, lower, upper)
    crossed = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
    if crossed.any():
        raise DataError(
            f"the lower bound exceeds the upper, or is beyond every number, in "
            f"{which_rows(crossed, labels)}. Correct those rows, or swap lower= and upper=."
        )
    missing = np.isnan(width) | (np.isinf(lower) & np.isinf(upper))
    if entry is not None:
        early = ~missing & ((upper < entry) | ((upper == np.inf) & (lower < entry)))
        if early.any():
            raise DataError(
                f"the value lies before its entry in {which_rows(early, labels)}, but entry= "
                "says that every row exceeds it. Correct or remove those rows, or check the units."
            )
        missing |= np.isnan(entry)
        lower = np.maximum(lower, entry)
    if missing.any():
        lower, upper = np.where(missing, np.nan, lower), np.where(missing, np.nan, upper)
    return Censored(lower, upper, entry, name, labels)
