"""Signs that a column does not mean what the call says it means."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from censreg.errors import DataError, warn
from censreg.typing import Array

#: Fewer rows than this can form any pattern by chance.
_PATTERN_ROWS = 5
#: With fewer censored rows than this, all of them can be early by chance.
_MANY_BOUNDS = 15
#: The shares of rows with a blank flag past which it is unlikely to be missing: if the flag has one
#: other value, and if it has both.
_FEW_BLANKS, _MANY_BLANKS = 0.05, 0.25
#: What files hold in place of a non-detect.
_FILLS = (0, -1, -9, -99, -999)
#: A gap this many times the widest among so many values arises by chance once in about 10,000.
_GAP, _NEIGHBOURS = 5.0, 12


def check_flag(value: Array, censored: Array, exact: Array, flag: str, keyword: str) -> None:
    """Refuse a flag that is plainly upside down."""
    known = ~np.isnan(value)
    bounds, values = value[censored & known], value[exact & known]
    if np.count_nonzero(exact) < 3 or len(bounds) < 3:
        return
    if (len(values) == 0 or np.ptp(values) == 0) and np.ptp(bounds) > 0:
        held = f"holds {values[0]:g}" if len(values) else "is blank"
        other = "censored" if keyword == "observed" else "observed"
        raise DataError(
            f"every row that {flag!r} calls exact {held}, while the censored rows vary, so the "
            f"flag is upside down. If 1 means {other}, write {other}={flag}."
        )


def check_blank_flags(flag: Array, valued: Array, name: str) -> None:
    """Refuse a flag whose blanks, beside recorded values, are too many to be missing."""
    blank, seen = np.isnan(flag) & valued, flag[~np.isnan(flag)]
    if blank.sum() < _PATTERN_ROWS or not len(seen):
        return
    found = f"the flag {name!r} is blank in {blank.sum():,} rows that have a value"
    otherwise = "If those rows are truly missing, leave them out with subset=."
    if np.ptp(seen) == 0 and blank.mean() > _FEW_BLANKS:
        test = "notna" if seen[0] else "isna"
        raise DataError(
            f"{found}, and {seen[0]:g} in all the rest. If a blank means {1 - seen[0]:g}, write "
            f"{name}.{test}(). {otherwise}"
        )
    if blank.mean() > _MANY_BLANKS:
        raise DataError(
            f"{found}. If a blank has a meaning, fill it in first, as in remark.fillna('') == 'U'. "
            + otherwise
        )


def check_side(bounds: Array, values: Array) -> None:
    """Object to right-censoring that was only the default, where the data look like non-detects."""
    bounds, values = bounds[~np.isnan(bounds)], values[~np.isnan(values)]
    if min(len(bounds), len(values)) < _PATTERN_ROWS or np.ptp(values) == 0:
        return
    advice = (
        "as under a detection limit, but the default side is right. Write side='left', or "
        "side='right' if that is meant."
    )
    if bounds.max() <= values.min():
        raise DataError(f"the censored rows all lie below the exact ones, {advice}")
    # Follow-up ends for somebody after half of the events; the bounds of non-detects stay low.
    if len(bounds) >= _MANY_BOUNDS and np.quantile(bounds, 0.98) <= np.quantile(values, 0.4):
        if len(np.unique(bounds)) * _PATTERN_ROWS <= len(bounds):
            raise DataError(f"the censored rows lie at a few low values, {advice}")
        warn(f"The censored rows lie below most of the exact ones, {advice}")


def check_fill(stored: Array, filled: Array, exact: Array) -> None:
    """Object to non-detects whose stored value is taken for their limit, if it cannot be one."""
    values = stored[exact & ~np.isnan(stored)]
    if not filled.any() or len(values) < _PATTERN_ROWS:
        return
    least, distinct = stored[filled].min(), np.unique(values)[:_NEIGHBOURS]
    advice = f"Give the real limit with below=. The smallest exact value is {distinct[0]:g}."
    if least <= 0 < distinct[0] and (least in _FILLS or distinct[0] - least > np.ptp(values)):
        raise DataError(
            f"non-detects are stored as {least:g}, which would put their true values below that, "
            f"though every exact value is positive. {advice}"
        )
    if least > values.max() + np.ptp(values):
        raise DataError(
            f"non-detects are stored as {least:g}, far above every exact value. {advice}"
        )
    # Above a real limit, exact values begin about as thickly as they go on.
    if len(distinct) == _NEIGHBOURS and distinct[0] - least > _GAP * np.diff(distinct).max():
        warn(
            f"Non-detects are stored as {least:g}, well short of every exact value. That looks "
            f"like a fill, such as half the limit, and is being taken for the limit. {advice}"
        )


def check_blanks(term: str, blank: Array, censored: Array, given: Collection[str]) -> None:
    """Warn when a limit censors nothing, and many rows are blank."""
    limits = [key for key in ("below", "above") if key in given]
    if limits and not censored.any() and blank.sum() >= max(_PATTERN_ROWS, len(blank) / 50):
        warn(
            f"No value of {term} is beyond its limit, but {blank.sum():,} are blank, and count as "
            f"missing. If those are the censored ones, write censored={term}.isna(), with "
            f"{limits[0]}= as the only limit."
        )


def warn_of_piles(values: Array, name: str) -> None:
    """Warn when many exact values are identical and at an extreme."""
    if len(values) < 4 * _PATTERN_ROWS:
        return
    for extreme, end, keyword in (
        (values.min(), "smallest", "below"),
        (values.max(), "largest", "above"),
    ):
        pile = np.count_nonzero(values == extreme)
        if pile < max(_PATTERN_ROWS, len(values) / 100):
            continue
        counts = np.unique(values, return_counts=True)[1]
        neighbours = counts[1:6] if end == "smallest" else counts[-6:-1]
        # Rounded data tie everywhere; only a pile well above its neighbours stands out.
        if len(counts) >= 10 and pile > 2 * neighbours.max() + 3 * np.sqrt(neighbours.max()):
            warn(
                f"In {name}, {pile} exact values all equal {extreme:g}, the {end}. That looks "
                f"like undeclared censoring. If it is, add {keyword}={extreme:g} or flag them."
            )


def warn_of_like_levels(name: str, levels: Iterable[Any]) -> None:
    """Warn of labels that differ only in case, spaces or Unicode form."""
    alike: dict[str, list[str]] = {}
    for level in levels:
        if isinstance(level, str):
            key = "".join(unicodedata.normalize("NFKC", level).casefold().split())
            alike.setdefault(key, []).append(level)
    if sets := [" and ".join(map(ascii, same)) for same in alike.values() if len(same) > 1]:
        warn(
            f"{name} has levels that differ only in case, spaces or Unicode form, and are kept "
            f"apart: {'; '.join(sets[:5])}. If they are the same, spell them alike."
        )
