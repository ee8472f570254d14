"""One-sided censoring, written as a right-censored time."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from censreg.design.design import Covariates
from censreg.errors import NotApplicableError
from censreg.numerics.risk_sets import RiskSets
from censreg.reading.censored import Censored
from censreg.typing import Array, Value

#: With no more distinct censoring values than this, they are fixed limits.
MAX_FIXED_LIMITS = 10
#: Covariates that explain this share of the variance of the censoring time are taken to fix it.
#: A Cox model would then have hazard ratios of over 200 for one standard deviation.
_FIXED = 0.95


@dataclass(frozen=True, eq=False)
class Clock:
    """The axis along which a row is followed until it is seen or censored.

    It is X itself, minus X for left censoring, or the time since a delayed entry:
    follow-up ends a while after a subject joins, whatever their age.
    """

    x: Censored
    sign: int

    @classmethod
    def of(cls, x: Censored, user: str, side: str | None = None) -> Clock:
        """The clock of a column; `user` names what needs it, and `side` is that of the fit."""
        if x.side is None or (side not in (None, x.side) and not x.exact.all()):
            raise NotApplicableError(
                f"{user} needs censoring on one side only, but {x.name} has "
                "{left} left-, {right} right- and {interval} interval-censored rows.".format(
                    **x.counts()
                ),
                instead=["auto", "complete_case", "mle", "mi"],
            )
        return cls(x, 1 if (side or x.side) == "right" else -1)

    def time_at(self, values: Value, rows: Array | slice = slice(None)) -> Array:
        """Values of X in some rows, on this clock."""
        return self.sign * values if self.x.entry is None else values - self.x.entry[rows]

    def value_at(self, time: Array, rows: Array | slice = slice(None)) -> Array:
        """The inverse of `time_at`."""
        return self.sign * time if self.x.entry is None else time + self.x.entry[rows]

    def with_entry(self, covariates: Covariates) -> Covariates:
        """Add a delayed entry to the covariates: it tells of X, and may tell of follow-up."""
        entry = self.x.entry
        return covariates if entry is None else covariates.extended(entry[:, None], ["entry"])

    @cached_property
    def time(self) -> Array:
        """When each row was seen or censored."""
        return self.reading(self.x.bound)

    def reading(self, values: Array) -> Array:
        """`time_at`, for a value in every row, with equal times kept equal."""
        time = self.time_at(values)
        if self.x.entry is None:
            return time
        # Subtraction leaves rounding noise, which would break the ties of a fixed follow-up.
        unit = 10.0 ** np.ceil(np.log10(np.abs(self.x.bound).max() + 1e-300) - 10)
        return np.round(time / unit) * unit

    @cached_property
    def censored(self) -> Array:
        """Rows in which the censoring time was seen."""
        return ~self.x.exact

    @cached_property
    def fixed(self) -> bool:
        """Whether censoring happens only at a few fixed limits."""
        return _few(self.time[self.censored])

    @cached_property
    def end(self) -> float:
        """The time at which everyone still followed is censored; infinite if there is none."""
        last = self.time.max()
        return float(last) if (self.censored & (self.time == last)).any() else np.inf

    def risk_sets(self, weights: Array, strata: Array | None = None) -> RiskSets:
        """The risk sets of censoring. A step that censors everyone says nothing, so is left out."""
        event = self.censored & (self.time < self.end)
        return RiskSets(self.time, event, weights, strata=strata, events_last=True)

    def require_random(self, method: str) -> None:
        """Refuse fixed limits, beyond which no row can stand in for a censored one."""
        if self.fixed:
            raise NotApplicableError(
                f"method={method!r} needs random censoring, but {self.x.name} is censored only at "
                "fixed limits.",
                instead=["auto", "complete_case", "mle"],
            )


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Censoring on one side, for any mix of bounds.

    A row that is not censored was followed until its X. That is known only roughly in a bracket.
    Nor do data say whether an X that ties with a censoring time came before it.
    """

    clock: Clock
    censored: Array
    #: The first and last times until which each row may have been followed.
    earliest: Array
    latest: Array

    @classmethod
    def sides(cls, x: Censored) -> list[FollowUp]:
        """One for each side on which some row has an open end."""
        found, lower = [], np.where(x.open_below, -np.inf, x.lower)
        for sign, censored, near, far in (
            (1, x.right, lower, x.upper),
            (-1, x.open_below, x.upper, lower),
        ):
            if censored.any():
                clock = Clock(x, sign)
                near, far = clock.reading(near), clock.reading(far)
                earliest = np.where(x.exact, np.nextafter(near, -np.inf), near)
                latest = np.where(censored | x.exact, near, np.nextafter(far, -np.inf))
                found.append(cls(clock, censored, earliest, latest))
        return found

    @cached_property
    def informative(self) -> Array:
        """The rows that were censored while some other row was followed further."""
        return self.censored & (self.earliest < self.earliest.max())

    @cached_property
    def ambiguous(self) -> bool:
        """Whether it is unknown, of some row, if it was still followed at some censoring time."""
        times = np.sort(self.earliest[self.informative])
        # No row passes fewer of them at its latest, so the totals tell; sorting makes them quick.
        ends = (np.sort(self.earliest), np.sort(self.latest))
        first, last = (np.searchsorted(times, end, "right").sum() for end in ends)
        return bool(first != last)

    @property
    def at_few_limits(self) -> bool:
        """Whether censoring happens only at a few fixed limits."""
        return _few(self.earliest[self.censored])

    def with_limits(self) -> FollowUp:
        """Every row followed to its own limit, if the data give that in exact rows too."""
        x = self.clock.x
        if x.limit is None or x.side is None or not np.isfinite(x.limit).all():
            return self
        limits = self.clock.reading(x.limit)
        # Some files fill the column with the value itself, or with anything, in exact rows.
        if np.mean((limits > self.latest)[~self.censored]) < 0.9 or np.ptp(limits) == 0:
            return self
        return FollowUp(self.clock, np.ones(len(x), bool), limits, limits)

    def at_strictest_limit(self, x: Censored) -> Censored:
        """Bounds with every row censored on this side at the first time that any row is."""
        known = self.with_limits()
        time = known.earliest[known.censored].min()
        hidden, limit = self.latest >= time, self.clock.value_at(np.full(len(x), time))
        if self.clock.sign > 0:
            lower, upper = np.minimum(x.lower, limit), np.inf
        else:
            lower, upper = -np.inf, np.maximum(x.upper, limit)  # type: ignore[assignment]
        return replace(
            x,
            lower=np.where(hidden, lower, x.lower),
            upper=np.where(hidden, upper, x.upper),
            limit=None,
        )


def _few(limits: Array) -> bool:
    return all(len(np.unique(part)) <= MAX_FIXED_LIMITS for part in (limits[:200], limits))


def fixed_by(times: Array, z: Array) -> bool:
    """Whether covariates all but fix the times at which some rows were censored.

    So it is with a closing date and the date of enrolment, or with a limit for each batch.
    """
    if z.shape[1] == 1 or len(times) < 3 or np.ptp(times) == 0:
        return False
    one_sign = (times > 0).all() or (times < 0).all()
    scales = np.column_stack([times, np.log(np.abs(times))] if one_sign else [times])
    scales = scales - scales.mean(axis=0)
    slopes, _, rank, _ = np.linalg.lstsq(z.T @ z, z.T @ scales, rcond=1e-10)
    left = np.square(scales - z @ slopes).sum(axis=0) / max(len(times) - rank, 1)
    return len(times) > rank + 1 and bool((left < (1 - _FIXED) * scales.var(axis=0, ddof=1)).any())
