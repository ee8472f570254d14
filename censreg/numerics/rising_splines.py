"""A basis whose positive combinations are smooth, increasing functions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from censreg.numerics.derivatives import Derivatives
from censreg.typing import Array, Value


class RisingBasis:
    """Integrals of cubic B-splines that sum to one, the outer two going on as constants."""

    def __init__(self, knots: Array, anchor: float) -> None:
        self.knots, self.anchor, self.size = knots, anchor, len(knots) - 2
        #: Where each function's slope is greatest.
        self.peaks = np.convolve(knots, np.ones(3) / 3, "valid")
        # Each row is a smooth step from 0 to 1 across four knots, in truncated cubes.
        steps = np.zeros((self.size + 1, len(knots)))
        for j in range(self.size - 1):
            gaps = knots[j : j + 4, None] - knots[j : j + 4] + np.eye(4)
            steps[j + 1, j : j + 4] = -1 / gaps.prod(axis=1)
        self.cubes = -np.diff(steps, axis=0)
        self.at_anchor = np.zeros(self.size)
        self.at_anchor = self.evaluate(np.array([anchor]), np.eye(self.size), 1)[0][:, 0]
        inside = np.interp(np.arange(0, len(knots) - 1, 0.05), np.arange(len(knots)), knots)
        self.grid = np.concatenate([[knots[0] - 1e4], inside, [knots[-1], knots[-1] + 1e4]])
        self._on_grid = self.evaluate(self.grid, np.eye(self.size), 1)[0]

    def evaluate(self, u: Array, mixes: Array, orders: int, more: int = 0) -> list[Array]:
        """Combinations of the basis, one per row of `mixes`, and their first derivatives.

        The last combination alone gets `more` of them.
        """
        flat, cubes, count = u.ravel(), mixes @ self.cubes, len(self.knots) - 1
        # The last knot's own power is zero, as the basis is a straight line from there on.
        powers = np.empty((count + 3, len(flat)))
        powers[count] = np.minimum(flat, self.knots[-1])
        gaps = np.subtract(powers[count], self.knots[:-1, None])
        np.maximum(gaps, 0, out=gaps)
        squares = gaps * gaps
        np.multiply(squares, squares, out=powers[:count])
        powers[-2], powers[-1] = flat - powers[count], 1.0
        cubes, first, last = cubes[:, :-1], mixes[:, :1], mixes[:, -1:]
        found = [np.hstack([cubes / 4, first, last, -mixes @ self.at_anchor[:, None]]) @ powers]
        for order in range(1, orders + more):
            own = slice(None if order < orders else -1, None)
            if order == 1:
                np.multiply(squares, gaps, out=powers[:count])
                powers[count] = 1.0
                found.append(np.hstack([cubes, first])[own] @ powers[: count + 1])
            else:
                found.append(3 * cubes[own] @ squares if order == 2 else 6 * cubes[own] @ gaps)
        return [part.reshape(len(part), *u.shape) for part in found]

    def inverse(self, value: Array, mix: Array) -> Array:
        """Nearly where one combination reaches each value, by interpolation."""
        return np.interp(value, mix @ self._on_grid, self.grid)


class SplineValues:
    """A spline at some values: what its derivatives in a law's parameters are made of."""

    #: The spline less the law's score, which is the first parameter.
    score: Array
    #: For the spline and each derivative in its argument: every parameter's part, then the total.
    parts: list[Array]

    def __init__(self, own: slice, rates: dict[int, Value]) -> None:
        #: Where the log slopes lie among the parameters.
        self.own = own
        #: The first and second derivatives of the spline's argument, in those that move it.
        self.rates, self.growths = rates, dict[tuple[int, int], Value]()
        self.log_rates: list[tuple[int, Derivatives]] = []

    def add_mover(self, start: int, moved: Derivatives, log_rate: Derivatives) -> None:
        """Parameters from `start` on move the argument, and change the rate at which it passes."""
        self.rates |= dict(enumerate(moved.first, start))
        self.growths |= {(start + i, start + j): value for (i, j), value in moved.second.items()}
        self.log_rates.append((start, log_rate))

    def total(self, order: int) -> Array:
        """The spline, or one of its derivatives in its argument."""
        return self.parts[order][-1]

    def gradient(self, order: int) -> Array:
        """The derivative of the normal score, or with `order` 1 of its slope, in each parameter."""
        found = self.parts[order][:-1]
        found[0] = order - 1
        for j, rate in self.rates.items():
            np.multiply(rate, self.total(order + 1), out=found[j])
        return found

    def add_bends(self, to: Derivatives, loads: Sequence[Value], first: Array) -> None:
        """Add the second derivatives of the score, and of any slope, each times its load.

        `first` is the same sum of their first derivatives.
        """

        def loaded(rows: Any, order: int) -> Value:
            return reduce(
                iadd, (load * part[rows] for load, part in zip(loads, self.parts[order:]))
            )

        second = {(k, k): first[k] for k in range(self.own.start, self.own.stop)}
        if self.rates:
            along, slope, bend = loaded(self.own, 1), loaded(-1, 1), loaded(-1, 2)
            for j, rate in self.rates.items():
                products = enumerate(along * rate, self.own.start)
                second |= {(min(j, k), max(j, k)): value for k, value in products}
                second |= {(k, j): rate * other * bend for k, other in self.rates.items() if k <= j}
            for pair, growth in self.growths.items():
                second[pair] += growth * slope
        to.second |= {
            pair: to.second[pair] + value if pair in to.second else value
            for pair, value in second.items()
        }

    def add_log_rates(self, to: Derivatives) -> None:
        """Add those of the log of the rate at which the argument passes, which a density holds."""
        for start, found in self.log_rates:
            to.first[start : start + len(found.first)] += found.first
            for (i, j), value in found.second.items():
                to.second[start + i, start + j] += value
