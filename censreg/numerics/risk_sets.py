"""Sums over the risk sets of right-censored times, in O(n) after one sort."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from censreg.typing import Array


class RiskSets:
    """Who is at risk at each *step*, a distinct event time within a stratum.

    A row is at risk at steps ``first <= k < last``. Arrays may have leading axes;
    rows or steps run along the last.

    Parameters
    ----------
    time, event, weights : ndarray
        Times may be negative.
    entry, strata : ndarray, optional
        A row is at risk after its entry, in its own stratum.
    events_last : bool
        Whether a row censored at an event's time has already left. That is so when the
        "event" is the censoring of a covariate, which a tie resolves as observed.
    """

    def __init__(
        self,
        time: Array,
        event: Array,
        weights: Array,
        entry: Array | None = None,
        strata: Array | None = None,
        events_last: bool = False,
    ) -> None:
        self.time, self.event, self.weights, self.strata = time, event, weights, strata
        order = np.argsort(time)
        if strata is not None:
            # Small integers get a radix sort, which is far quicker than lexsort.
            order = order[
                np.argsort(strata[order].astype(np.min_scalar_type(strata.max())), kind="stable")
            ]
        ordered = time[order]
        fresh = np.append(True, ordered[1:] != ordered[:-1])
        if strata is not None:
            fresh[1:] |= np.diff(strata[order]) != 0
        tie = np.cumsum(fresh) - 1
        is_step = np.bincount(tie, event[order]) > 0
        self.last = np.empty(len(time), np.intp)
        self.last[order] = np.cumsum(is_step)[tie]
        if events_last:
            self.last[order] -= is_step[tie] & ~event[order]
        heads = order[fresh][is_step]
        #: The time and the stratum of each step.
        self.times = time[heads]
        self.step_strata = None if strata is None else strata[heads]
        self.first = None
        if entry is not None:
            self.first = np.minimum(self.steps_until(entry, strata), self.last - event)
        elif strata is not None:
            self.first = np.searchsorted(strata[heads], np.arange(strata.max() + 1))[strata]

    def __len__(self) -> int:
        return len(self.times)

    def steps_until(self, time: Array, strata: Array | None, side: str = "right") -> Array:
        """The index after the steps at or before each time; with "left", strictly before."""
        if self.step_strata is None or strata is None:
            return np.searchsorted(self.times, time, side)  # type: ignore[call-overload]
        # Complex numbers sort by their real part, then by their imaginary one.
        keys, wanted = np.empty(len(self), complex), np.empty(np.shape(time), complex)
        keys.real, keys.imag, wanted.real, wanted.imag = self.step_strata, self.times, strata, time
        return np.searchsorted(keys, wanted, side)  # type: ignore[call-overload]

    @cached_property
    def deaths(self) -> Array:
        """The weight of the events at each step."""
        return np.bincount(self.last, self.weights * self.event, len(self) + 1)[1:]

    def at_risk(self, values: Array) -> Array:
        """Sum a value of each row over each step's risk set."""
        return range_sums(self.first, self.last, values, len(self))

    def exposure(self, per_step: Array) -> Array:
        """Sum a value of each step over the steps at which each row is at risk."""
        return step_sums(self.first, self.last, per_step)

    def at_event(self, per_step: Array) -> Array:
        """The value at each row's own event; zero for a censored row."""
        return _padded(per_step).take(self._own_step, axis=-1)

    @cached_property
    def _own_step(self) -> Array:
        return self.last * self.event


class EfronRiskSets(RiskSets):
    """Efron's treatment of ties: d tied events are d steps, each row leaving by degrees."""

    def __init__(self, base: RiskSets) -> None:
        self.base, self.event, self.weights = base, base.event, base.weights
        self.first = base.first
        self._own = base.last * base.event
        self._counts = np.bincount(self._own, minlength=len(base) + 1)[1:]
        self._starts = np.cumsum(self._counts) - self._counts
        self.step = np.repeat(np.arange(len(base)), self._counts)
        self._gone = (np.arange(len(self.step)) - self._starts[self.step]) / self._counts[self.step]
        self.times = base.times[self.step]
        self.deaths = (base.deaths / self._counts)[self.step]

    def merged(self, per_step: Array) -> Array:
        """Add up the steps that share a time."""
        return np.add.reduceat(per_step, self._starts, axis=-1)

    def at_risk(self, values: Array) -> Array:
        tied = _bin_sums(self._own, values, len(self.base) + 1)[..., 1:]
        return self.base.at_risk(values)[..., self.step] - self._gone * tied[..., self.step]

    def exposure(self, per_step: Array) -> Array:
        whole = self.base.exposure(self.merged(per_step))
        return whole - self.base.at_event(self.merged(per_step * self._gone))

    def at_event(self, per_step: Array) -> Array:
        return self.base.at_event(self.merged(per_step) / self._counts)


def range_sums(first: Array | None, last: Array, values: Array, steps: int) -> Array:
    """For each step k, the sum of the values whose range ``first <= k < last`` holds it."""
    leaving = _bin_sums(last, values, steps + 1)
    if first is not None:
        leaving -= _bin_sums(first, values, steps + 1)
    # Summing from the end keeps the small late risk sets accurate.
    return np.cumsum(leaving[..., :0:-1], axis=-1)[..., ::-1]


def step_sums(first: Array | None, last: Array, per_step: Array) -> Array:
    """For each range ``first <= k < last``, the sum of the steps' values."""
    totals = np.cumsum(_padded(per_step), axis=-1)
    return totals.take(last, axis=-1) - (0 if first is None else totals.take(first, axis=-1))


def _padded(per_step: Array) -> Array:
    return np.concatenate([np.zeros((*per_step.shape[:-1], 1)), per_step], axis=-1)


def _bin_sums(bins: Array, values: Array, size: int) -> Array:
    sums = np.empty((*values.shape[:-1], size))
    for index in np.ndindex(values.shape[:-1]):
        sums[index] = np.bincount(bins, values[index], size)
    return sums
