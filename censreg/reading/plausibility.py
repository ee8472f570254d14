"""Signs that a column does not mean what the call says it means."""

from __future__ import annotations

import numpy as np

from censreg.censored import Censored
from censreg.errors import DataError, warn
from censreg.typing import Array

#: Fewer rows than this can form any pattern by chance.
_PATTERN_ROWS = 5


def check_flag(
    value: Array, censored: Array, exact: Array, flag: str, keyword: str, side_assumed: bool
) -> None:
    """Refuse a flag that is plainly upside down, or plainly on the other side."""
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
    enough = min(len(bounds), len(values)) >= _PATTERN_ROWS
    if side_assumed and enough and bounds.max() <= values.min() < values.max():
        raise DataError(
            "the censored rows all lie below the exact ones, as under a detection limit, but "
            "the default side is right. Write side='left', or side='right' if that is meant."
        )


def warn_of_piles(x: Censored) -> None:
    """Warn when many exact values are identical and at an extreme."""
    values = x.lower[x.exact]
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
                f"In {x.name}, {pile} exact values all equal {extreme:g}, the {end}. That looks "
                f"like undeclared censoring. If it is, add {keyword}={extreme:g} or flag them."
            )
