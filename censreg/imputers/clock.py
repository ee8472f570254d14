"""One-sided censoring, written as a right-censored time."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from censreg.censored import Censored
from censreg.errors import NotApplicableError
from censreg.formula.design import Covariates
from censreg.numerics.risk_sets import RiskSets
from censreg.typing import Array, Value

#: With no more distinct censoring values than this, they are fixed limits.
MAX_FIXED_LIMITS = 10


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
                "{left} left-, {right} right- and {interval} interval-censored rows. ".format(
                    **x.counts()
                )
                + "Use method='complete_case', 'mle' or 'mi'."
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
        time = self.time_at(self.x.bound)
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
        limits = self.time[self.censored]
        return all(len(np.unique(part)) <= MAX_FIXED_LIMITS for part in (limits[:200], limits))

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
                "fixed limits. Use method='complete_case', or 'mle' with a law for X."
            )
