"""The piecewise exponential law."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from censreg.design.design import Covariates
from censreg.errors import DataError, OptionError, require_count
from censreg.laws.base import Law
from censreg.laws.regularisation import LOG_HAZARD_SD
from censreg.numerics.derivatives import Density, Derivatives
from censreg.numerics.distributions import capped_exp
from censreg.numerics.factors import stacked
from censreg.reading.censored import Censored
from censreg.typing import Array, Value


class Piecewise(Law):
    """A hazard that is constant between cut points, times exp(index).

    Parameters
    ----------
    cuts : sequence of float, optional
        Where the hazard changes. By default, quantiles of the values that have
        an upper bound.
    pieces : int
        How many pieces the default cuts make, at most.
    """

    positive, takes_zero = True, True
    index_meaning = "log hazard"
    #: Whether `time` increases with X.
    forwards = True

    def __init__(self, cuts: Sequence[float] | None = None, pieces: int = 4) -> None:
        require_count("pieces", pieces, 1, 50)
        if cuts is not None:
            cuts = [float(cut) for cut in cuts if cut not in (0, np.inf)]
            if not (np.diff([0, *cuts]) > 0).all():
                raise OptionError(f"cuts must be positive and increasing, not {cuts}.")
        self.cuts, self.pieces = cuts, pieces

    @property
    def shape_names(self) -> tuple[str, ...]:
        return tuple(f"log hazard ratio past {cut:.6g}" for cut in self.cuts or ())

    @property
    def edges(self) -> Array:
        """Where each piece begins."""
        return np.array([0.0, *(self.cuts or ())])

    def adapted(self, x: Censored, covariates: Covariates, weights: Array) -> Law:
        closed = ~x.right & (x.upper > 0)
        ends = x.upper[closed]
        if self.cuts is None:
            shares = np.arange(1, self.pieces) / self.pieces
            cuts = np.quantile(ends, shares, weights=weights[closed], method="inverted_cdf")
            return Piecewise(np.unique(cuts[(cuts > ends.min()) & (cuts < ends.max())]).tolist())
        starts, stops = self.edges, np.append(self.edges[1:], np.inf)
        for start, stop in zip(starts, stops):
            if not ((ends >= start) & (x.lower[closed] < stop)).any():
                raise DataError(
                    f"No value of {x.name} is known to lie between {start:g} and {stop:g}, so the "
                    "hazard there cannot be estimated. Remove a cut."
                )
        return self

    def index_sd(self, x: Censored, weights: Array) -> float:
        return LOG_HAZARD_SD

    def time(self, t: Value) -> Value:
        """The scale on which the hazard is piecewise constant, from zero."""
        return capped_exp(t)

    def at_time(self, time: Value) -> Value:
        """The inverse of `time`."""
        return np.log(time)

    def log_speed(self, t: Value) -> Value:
        """The log of the size of the derivative of `time`."""
        return t

    def rates(self, parameters: Sequence[Value]) -> list[Value]:
        """The hazard in each piece."""
        risk = capped_exp(parameters[0])
        return [risk, *(risk * capped_exp(ratio) for ratio in parameters[1:])]

    def hazards(self, t: Value, parameters: Sequence[Value]) -> list[Value]:
        """The hazard accumulated in each piece, up to t."""
        time, widths = self.time(t), np.diff([*self.edges, np.inf])
        return [
            np.clip(time - edge, 0, width) * rate
            for edge, width, rate in zip(self.edges, widths, self.rates(parameters))
        ]

    def _piece(self, t: Value) -> Array:
        # A value at a cut must fall on one side of it, whatever its rounding.
        return np.asarray(np.searchsorted(self.edges[1:] * (1 - 1e-12), self.time(t), "right"))

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        piece, time = self._piece(value), self.time(value)
        logs = stacked(
            [0.0, *parameters[1:]], np.shape(parameters[-1]) if len(parameters) > 1 else ()
        )
        logs = logs.reshape(len(logs), -1)
        spent = np.cumsum(np.exp(logs) * np.diff(self.edges, append=0)[:, None], axis=0)
        own = (piece, np.arange(logs.shape[1]))
        since = np.exp(logs[own]) * (time - self.edges[piece])
        total = np.vstack([0 * spent[0], spent[:-1]])[own] + since
        return parameters[0] + logs[own] + self.log_speed(value) - total * capped_exp(parameters[0])

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        found, piece = _Survival(self).derivatives(value, parameters), self._piece(value)
        found.first = [slope + (piece == j if j else 1) for j, slope in enumerate(found.first)]
        return found

    def tail(self, above: bool) -> Density | None:
        return _Survival(self) if above == self.forwards else None

    def mean(self, lower: Array, upper: Array, parameters: Sequence[Value]) -> Array:
        if not self.forwards:
            return super().mean(lower, upper, parameters)
        start, stop = self.time(lower), np.where(upper == np.inf, np.inf, self.time(upper))
        survival, area, ends = np.ones(len(start)), np.zeros(len(start)), [*self.edges, np.inf]
        for first, last, rate in zip(ends, ends[1:], self.rates(parameters)):
            hazard = rate * np.maximum(np.minimum(stop, last) - np.maximum(start, first), 0)
            area -= survival * np.expm1(-hazard) / rate
            survival *= np.exp(-hazard)
        area -= np.where(survival > 0, survival * (stop - start), 0)
        value = self.at_time(start + area / (1 - survival))
        return np.where(survival < 0.999, np.exp(value) if self.positive else value, np.nan)

    def start(self, t: Array, z: Array, weights: Array) -> Array:
        params = np.zeros(self.size(z))
        params[0] = -np.log(np.average(self.time(t), weights=weights))
        return params

    def breaks(self, parameters: Sequence[Value]) -> Sequence[Array]:
        return [np.full(np.shape(parameters[0])[-1], self.at_time(cut)) for cut in self.edges[1:]]

    def span(
        self, lower: Array, upper: Array, parameters: Sequence[Value], reach: float
    ) -> tuple[Array, Array]:
        rates, near = self.rates(parameters), lower if self.forwards else upper
        far = self.at_time(np.maximum(self.time(near), self.edges[-1]) + (reach + 3) / rates[-1])
        if not self.forwards:
            return np.maximum(lower, far), upper
        stop = np.minimum(upper, far)
        first = np.minimum(self.time(stop), 1 / rates[0]) * np.exp(-reach)
        return np.maximum(lower, self.at_time(first)), stop


@dataclass(frozen=True)
class _Survival:
    law: Piecewise

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        return -sum(self.law.hazards(value, parameters))

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        parts = [-hazard for hazard in self.law.hazards(value, parameters)]
        parts[0] = sum(parts)
        second = {(i, j): part for j, part in enumerate(parts) for i in (0, j)}
        return Derivatives(parts, second)
