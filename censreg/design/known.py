"""Censored rows whose terms are known all the same, as ``X > 0.7`` is under a limit of 0.35."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from censreg.design.design import Design
from censreg.errors import FormulaError
from censreg.reading.censored import Censored
from censreg.typing import Array

#: A bound itself is not a possible value, so probes keep this share of a typical value inside it.
_MARGIN = 1e-9
_ENDS = np.array([_MARGIN, 0.4, 1 - _MARGIN])
#: Probes evaluated at once, which bounds the memory.
_BLOCK = 12


def within_bounds(x: Censored, shares: Array) -> Array:
    """Values that each row could have, shaped (shares, rows).

    They lie that share of the way across a bracket, and ever further along an open end. A
    non-detect among positive values is taken to be positive.
    """
    share = shares[:, None]
    lower = np.where(x.left & x.could_be_positive, 0.0, x.lower)
    reach = x.size * share / (1.001 - share)
    with np.errstate(invalid="ignore"):
        open_ended = np.where(x.right, lower + reach, x.upper - reach)
        return np.where(np.isinf(x.upper - lower), open_ended, lower + share * (x.upper - lower))


def with_known_rows(design: Design) -> Design:
    """Mark the censored rows whose columns are the same at every value that their bounds allow."""
    rows = np.flatnonzero(~design.exact)
    if not len(rows) or design.varying.holds_bare_values(len(design.x)):
        return design
    # A term that cannot be evaluated across the bounds, as bs() past its knots, is not known.
    with np.errstate(all="ignore"), suppress(FormulaError):
        ends = [within_bounds(x, _ENDS)[:, rows] for x in design.x]
        columns = np.array(design.varying.at(rows, ends, strict=False))
        same = (columns == columns[:, :1]).all(axis=(0, 1))
        rows, columns = rows[same], columns[:, 0, same]
        if len(rows):
            same = _constant(design, rows, columns)
            exog, known = design.exog.copy(order="F"), np.zeros(len(design), bool)
            exog[np.ix_(rows[same], design.varying.positions)] = columns[:, same].T
            known[rows[same]] = True
            return replace(design, exog=exog, extras=design.extras | {"known": known})
    return design


def _constant(design: Design, rows: Array, columns: Array) -> Array:
    """Whether the rows keep these columns wherever the data lie, and beside every jump."""
    kinks = design.varying.kinks(np.full(len(design), design.x[0].size * np.pi / 3))
    beside = [kink[rows] + sign * 1e-7 * design.x[0].size for kink in kinks for sign in (-1, 1)]
    probes = []
    for number, x in enumerate(design.x):
        ends = within_bounds(x, _ENDS)[:, rows]
        typical = np.quantile(x.recorded, np.linspace(0, 1, 21))[:, None] + np.zeros(len(rows))
        points = np.vstack([ends, np.nan_to_num(np.vstack([typical, *beside]))])
        # Shifting each covariate's probes meets them in other pairs, as I(a > b) needs.
        probes.append(np.roll(np.clip(points, ends.min(axis=0), ends.max(axis=0)), number, axis=0))
    same = np.ones(len(rows), bool)
    for start in range(0, len(probes[0]), _BLOCK):
        found = design.varying.at(rows, [p[start : start + _BLOCK] for p in probes], strict=False)
        same &= (np.array(found) == columns[:, None]).all(axis=(0, 1))
    # A term that tells negative values apart shows that a non-detect might be one.
    below = [
        np.where(x.left[rows] & x.could_be_positive, -x.size * np.array([[_MARGIN], [1e3]]), p[0])
        for x, p in zip(design.x, probes)
    ]
    near, far = np.moveaxis(np.array(design.varying.at(rows, below, strict=False)), 1, 0)
    return same & np.isclose(near, far, equal_nan=True).all(axis=0)
