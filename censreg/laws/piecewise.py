"""The piecewise exponential law."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from censreg.censored import Censored
from censreg.errors import DataError, OptionError, require_count
from censreg.laws.base import Law
from censreg.numerics.derivatives import Density, Derivatives
from censreg.numerics.distributions import capped_exp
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

    def adapted(self, x: Censored, weights: Array) -> Law:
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

    def hazards(self, t: Value, parameters: Sequence[Value]) -> list[Value]:
        """The hazard accumulated in each piece, up to X = exp(t)."""
        x, widths = capped_exp(t), np.diff([*self.edges, np.inf])
        return [
            np.clip(x - edge, 0, width) * capped_exp(parameters[0] + ratio)
            for edge, width, ratio in zip(self.edges, widths, [0.0, *parameters[1:]])
        ]

    def _piece(self, t: Value) -> Array:
        return np.searchsorted(np.log(self.edges[1:]), t, side="right")

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        ratio = np.array([0.0, *parameters[1:]])[self._piece(value)]
        return parameters[0] + ratio + value - sum(self.hazards(value, parameters))

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        found, piece = _Survival(self).derivatives(value, parameters), self._piece(value)
        found.first = [slope + (piece == j if j else 1) for j, slope in enumerate(found.first)]
        return found

    def tail(self, above: bool) -> Density | None:
        return _Survival(self) if above else None

    def start(self, t: Array, z: Array, weights: Array) -> Array:
        params = np.zeros(self.size(z))
        params[0] = -np.log(np.average(np.exp(t), weights=weights))
        return params

    def breaks(self, parameters: Sequence[Value]) -> Sequence[Array]:
        return [np.full(len(parameters[0]), np.log(cut)) for cut in self.edges[1:]]

    def span(
        self, lower: Array, upper: Array, parameters: Sequence[Value], reach: float
    ) -> tuple[Array, Array]:
        slowest = parameters[0] + min([0.0, *parameters[1:]])
        stop = np.minimum(upper, np.logaddexp(lower, np.log(reach + 3) - slowest))
        return np.maximum(lower, np.minimum(stop, -parameters[0]) - reach), stop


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
