"""The forms of ``cens()``: from values, flags, limits and remarks to bounds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from censreg.errors import DataError, OptionError, listing, require_choice, which_rows
from censreg.reading.cells import as_term, read_flag, read_numbers
from censreg.reading.labtext import ABOVE, BELOW, NO_CYCLE, NON_DETECT, Notation, read_lab_text
from censreg.reading.plausibility import (
    check_blank_flags,
    check_blanks,
    check_fill,
    check_flag,
    check_side,
)
from censreg.reading.table import is_text, tidy
from censreg.typing import Array

#: Keywords that hold one value per row, and those that hold a setting.
COLUMN_KEYWORDS = (
    "value", "observed", "censored", "below", "above", "lower", "upper", "entry", "remark",
    "limit",
)  # fmt: skip
SETTING_KEYWORDS = ("side", "decimal", "thousands", "codes")
_REMARKS = {"=": "=", "<": "<", "<=": "<", "\u2264": "<", ">": ">", ">=": ">", "\u2265": ">"}
#: Bounds that differ by less than this share of their size differ by rounding alone.
_SAME = 1e-10
#: A value this near its limit is the limit, as single precision or a change of units stores it.
_SINGLE_PRECISION = 1.5e-7


@dataclass(frozen=True, eq=False)
class Bounds:
    """What the keywords of one call say of each row."""

    lower: Array
    upper: Array
    entry: Array | None
    limit: Array | None = None


def read_bounds(keywords: Mapping[str, Any], name: str, labels: pd.Index, training: bool) -> Bounds:
    """Turn the keywords of one ``cens()`` call into bounds.

    Each column is a named Series or a single number. `training` adds the checks
    that need a whole sample, and would misjudge a few rows given for prediction.
    """
    given = {key: value for key, value in keywords.items() if value is not None}
    if given.get("entry") is False:
        del given["entry"]
    _check_form(given, name)
    reader = _Reader(given, labels)
    with _naming(name):
        lower, upper = reader.ends() if "value" not in given else reader.values(training)
        entry, limit = reader.numbers("entry"), None
        limits = [key for key in ("below", "above", "limit") if key in given]
        both_sides = "limit" in given and (lower == -np.inf).any() and (upper == np.inf).any()
        if len(limits) == 1 and not both_sides:
            limit = reader.numbers(limits[0])
    return Bounds(*checked_bounds(lower, upper, entry, name, labels), entry, limit)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"In {name}: {error}") from None


def _check_form(given: Mapping[str, Any], name: str) -> None:
    unknown = set(given) - {*COLUMN_KEYWORDS, *SETTING_KEYWORDS}
    marks = [key for key in ("observed", "censored", "remark") if key in given]
    ends = {"lower", "upper"} & set(given)
    problem = None
    if unknown:
        problem = f"the keywords are {listing(COLUMN_KEYWORDS + SETTING_KEYWORDS, 20)}"
    elif ends and (len(ends) < 2 or set(given) - ends - {"entry", "decimal", "thousands"}):
        problem = "an interval takes both lower= and upper=, and no value, flag, side or limit"
    elif not ends and "value" not in given:
        problem = "give a value, or lower= and upper="
    elif len(marks) > 1:
        problem = f"give only one of {listing(marks)}"
    elif "limit" in given and {"below", "above"} & set(given):
        problem = "limit= serves both sides, so leave out below= and above="
    elif "side" in given and (marks == ["remark"] or not (marks or "limit" in given)):
        problem = "side= goes with a flag; limits and remarks already say their side"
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
        self.notation = Notation(given.get("decimal", "."), given.get("thousands"))

    def column(self, key: str) -> pd.Series:
        column = self.given[key]
        if not isinstance(column, pd.Series):
            if isinstance(column, str):
                raise DataError(f"{key}={column!r} is text. Write a column's name without quotes.")
            return pd.Series(np.full(len(self.labels), column), name=key)
        if len(column) != len(self.labels):
            raise DataError(f"{key} has {len(column)} values for {len(self.labels)} rows.")
        return column.astype(object) if isinstance(column.dtype, pd.IntervalDtype) else column

    def numbers(self, key: str) -> Array | None:
        if key not in self.given:
            return None
        return read_numbers(self.column(key), self.labels, self.notation)

    def ends(self) -> tuple[Array, Array]:
        lower, upper = self.numbers("lower"), self.numbers("upper")
        assert lower is not None and upper is not None
        return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)

    def codes(self) -> dict[Any, str]:
        """From each of the caller's codes to "<", ">", "=" or "missing"."""
        codes = self.given.get("codes", {})
        if not isinstance(codes, Mapping) or not set(codes.values()) <= {*_REMARKS, "", None}:
            raise OptionError(
                "codes= must map each code to '<', '>', '=' or None for a missing value, "
                "as in codes={0: '=', 1: '<', 2: '>'}."
            )
        return {
            _key(code): "missing" if sign is None else _REMARKS[sign or "="]
            for code, sign in codes.items()
        }

    def cells(self) -> tuple[Array, Array, Array]:
        """The bounds that each value states by itself, and the side of any that states none."""
        column = self.column("value")
        codes = {k: v for k, v in self.codes().items() if v != "="}
        if "remark" in self.given:
            # Beside remarks the codes are theirs, and may be numbers that a value could equal.
            codes = {k: v for k, v in codes.items() if isinstance(k, str) and k}
        coded = _meanings(column, codes, "", codes.get("", "")) if codes else ""
        column = column.mask(coded != "") if codes else column
        if is_text(column):
            lower, upper, sides = read_lab_text(column, self.labels, self.notation)
            return lower, upper, np.where(sides == "", coded, sides)
        value = read_numbers(column, self.labels)
        self.refuse(np.isinf(value), f"{column.name!r} is infinite", "Record the bound instead")
        return value, value, np.asarray(coded)

    def values(self, training: bool) -> tuple[Array, Array]:
        given, name = self.given, self.column("value").name
        below, above, limit = (self.numbers(key) for key in ("below", "above", "limit"))
        if below is not None and above is not None:
            self.refuse(below >= above, "below= is not less than above=", "Check their order")
        lower, upper, sides = self.cells()
        # Text such as "<0.5" says more than any flag or limit, and is kept as it is.
        stated, value = lower < upper, np.where(lower < upper, np.nan, lower)
        says_left, says_right = self.sides_of_words(sides, stated)
        says = stated | says_left | says_right
        if marked := bool({"observed", "censored", "remark"} & set(given)):
            left, right, unknown = (
                self.remarks()
                if "remark" in given
                else self.flagged(value, says, below, above, training)
            )
            self.refuse(
                says & ~(left | right | unknown),
                f"{name!r} holds a bound that the flag or remark calls exact",
                "Check which way round the flag is, or leave it out",
            )
        elif is_text(self.column("value")) or {"below", "above", "codes"} & set(given):
            unknown = np.zeros(len(value), bool)
            left = unknown if below is None else _at_most(value, below)
            right = unknown if above is None else _at_most(above, value)
        else:
            raise DataError(
                f"nothing says which values of {name!r} are censored. Add a flag, or limits with "
                "below= or above= (not limit=). If none is, use the column without cens()."
            )
        left, right = says_left | (left & ~says), says_right | (right & ~says)
        below, above = (below, above) if limit is None else (limit, limit)
        top, bottom = _first_known(below, value), _first_known(above, value)
        for rows, bound, side, keyword in (
            (left, top, "left", "below"),
            (right, bottom, "right", "above"),
        ):
            keyword = "limit" if "limit" in given else keyword
            self.refuse(
                # A new row that cannot be placed gets no prediction, which shows by itself.
                rows & np.isnan(bound) & (training | says),
                f"{name!r} is {side}-censored, but has neither a value nor a limit,",
                f"Give the limit with {keyword}=" + self.unless_non_detects(side),
            )
        low = np.where(left, -np.inf, np.where(right, bottom, value))
        high = np.where(right, np.inf, np.where(left, top, value))
        low[(unknown & ~says) | (sides == "missing")] = np.nan
        if training and marked:
            check_fill(
                high, left & (below is None or np.isnan(below)), ~(left | right | says | unknown)
            )
        if training:
            check_blanks(
                as_term(name), np.isnan(low) & (sides == "") & ~stated, left | right | stated, given
            )
        return np.where(stated, lower, low), np.where(stated, upper, high)

    def sides_of_words(self, sides: Array, stated: Array) -> tuple[Array, Array]:
        """The rows that a word puts left, and right."""
        given, name = self.given, self.column("value").name
        limits = {"below": "left", "above": "right"}
        known = {side for key, side in limits.items() if key in given} | {given.get("side")} - {
            None
        }
        upwards = {"right"} == known, {"left"} != known
        right = [ABOVE, *compress([NON_DETECT, NO_CYCLE], upwards)]
        if upwards[0] and stated.any():
            self.refuse(
                sides == NON_DETECT,
                f"{name!r} states its other bounds, so the side of its non-detects is unclear",
                "If they are low values, give their limit with below=. If they are high ones, as "
                "in qPCR, map the word with codes={'ND': '>'}",
            )
        return np.isin(sides, [BELOW, NON_DETECT, NO_CYCLE]) & ~np.isin(sides, right), np.isin(
            sides, right
        )

    def unless_non_detects(self, side: str) -> str:
        """What else to say of a blank row, whose side may be only the default."""
        assumed = side == "right" and not {"side", "remark", "above"} & set(self.given)
        return ", or with below= if they are non-detects" * assumed

    def flagged(
        self, value: Array, says: Array, below: Array | None, above: Array | None, training: bool
    ) -> tuple[Array, Array, Array]:
        """The rows that a flag puts left and right, and those in which it is missing."""
        key = "observed" if "observed" in self.given else "censored"
        column = self.column(key)
        flag = read_flag(column, self.labels, key)
        censored, unknown = flag == (key == "censored"), np.isnan(flag)
        if training:
            side_assumed = below is None and above is None and "side" not in self.given
            bounds = np.where(censored, _first_known(self.numbers("limit"), value), value)
            check_blank_flags(flag, ~np.isnan(value), str(column.name))
            check_flag(value, censored, ~censored & ~unknown, str(column.name), key)
            if side_assumed:
                check_side(bounds[censored], value[~censored & ~unknown])
        if below is not None and above is not None:
            left, right = censored & _at_most(value, below), censored & _at_most(above, value)
            self.refuse(
                censored & ~left & ~right & ~says,
                "the value is beyond neither limit, so its side is unknown,",
                "Give the sides with remark= and codes=",
            )
            return left | (censored & says), right, unknown
        is_left = below is not None or self.given.get("side") == "left"
        return censored & is_left, censored & (not is_left), unknown

    def remarks(self) -> tuple[Array, Array, Array]:
        """As `flagged`. A blank remark says that nothing is remarkable, so its value is exact."""
        column = self.column("remark")
        signs = _meanings(column, codes := _REMARKS | self.codes(), "?", codes.get("", "="))
        if (strange := signs == "?").any():
            found = column[strange].unique()
            example = listing([found[0].strip() if isinstance(found[0], str) else found[0]])
            self.refuse(
                strange,
                f"{column.name!r} holds {listing(found)}",
                f"Say what each code means, as in codes={{{example}: '<'}}: '<' or '>' for a side, "
                "'=' for an exact value, or None for a missing one",
            )
        return signs == "<", signs == ">", signs == "missing"

    def refuse(self, bad: Array, cause: str, remedy: str) -> None:
        if bad.any():
            raise DataError(f"{cause} in {which_rows(bad, self.labels)}. {remedy}.")


def _meanings(column: pd.Series, codes: Mapping[Any, str], other: str, blank: str) -> Array:
    positions, found = pd.factorize(tidy(column))
    return np.array([*(codes.get(_key(code), other) for code in found), blank], object)[positions]


def _key(code: Any) -> Any:
    """A code in the one form in which -9, -9.0 and " -9" are the same, as are all blanks."""
    if pd.isna(code):
        return ""
    try:
        return float(code)
    except (TypeError, ValueError):
        return code.strip() if isinstance(code, str) else code


def _at_most(low: Array, high: Array) -> Array:
    return low <= high + _SINGLE_PRECISION * np.abs(high)


def _first_known(limit: Array | None, value: Array) -> Array:
    return value if limit is None else np.where(np.isnan(limit), value, limit)


def checked_bounds(
    lower: Array, upper: Array, entry: Array | None, name: str, labels: pd.Index
) -> tuple[Array, Array]:
    """Bounds that lie past any entry, with two NaN where nothing is known."""
    with np.errstate(invalid="ignore"):
        width = upper - lower
    same = np.isfinite(width) & (np.abs(width) <= _SAME * np.abs(lower))
    upper = np.where(same, lower, upper)
    crossed = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
    if crossed.any():
        raise DataError(
            f"In {name}: the lower bound exceeds the upper, or is beyond every number, in "
            f"{which_rows(crossed, labels)}. Correct those rows, or swap lower= and upper=."
        )
    missing = np.isnan(width) | (np.isinf(lower) & np.isinf(upper))
    if entry is not None:
        early = ~missing & ((upper < entry) | ((upper == np.inf) & (lower < entry)))
        if early.any():
            raise DataError(
                f"In {name}: the value lies before its entry in {which_rows(early, labels)}, but "
                "entry= says that every row exceeds it. Correct or remove those rows, or check the "
                "units."
            )
        missing |= np.isnan(entry)
        lower = np.maximum(lower, entry)
    if missing.any():
        lower, upper = np.where(missing, np.nan, lower), np.where(missing, np.nan, upper)
    return lower, upper
