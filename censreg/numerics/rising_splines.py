"""A basis whose positive combinations are smooth, increasing functions."""

from __future__ import annotations

import numpy as np

from censreg.typing import Array


class RisingBasis:
    """Integrals of cubic B-splines that sum to one, the outer two going on as constants."""

    def __init__(self, knots: Array, anchor: float) -> None:
        self.knots, self.size = knots, len(knots) - 2
        # Each row is a smooth step from 0 to 1 across four knots, in truncated cubes.
        steps = np.zeros((self.size + 1, len(knots)))
        for j in range(self.size - 1):
            gaps = knots[j : j + 4, None] - knots[j : j + 4] + np.eye(4)
            steps[j + 1, j : j + 4] = -1 / gaps.prod(axis=1)
        self.cubes = -np.diff(steps, axis=0)
        self.at_anchor = np.zeros(self.size)
        self.at_anchor = self.evaluate(np.array([anchor]), np.eye(self.size), 1)[0][:, 0]
        inside = np.interp(np.arange(0, len(knots) - 1, 0.1), np.arange(len(knots)), knots)
        self.grid = np.concatenate([[knots[0] - 1e4], inside, [knots[-1], knots[-1] + 1e4]])

    def evaluate(self, u: Array, mixes: Array, orders: int) -> list[Array]:
        """Combinations of the basis, one per row of `mixes`, and their first derivatives."""
        flat = u.ravel()
        held = np.minimum(flat, self.knots[-1])
        power = np.maximum(held - self.knots[:, None], 0)
        square = power * power
        cubes = mixes @ self.cubes
        value = (cubes / 4) @ (square * square) + mixes[:, [0, -1]] @ np.array([held, flat - held])
        value -= (mixes @ self.at_anchor)[:, None]
        found = [value]
        if orders > 1:
            found.append(cubes @ (square * power) + mixes[:, :1])
        if orders > 2:
            found += [3 * cubes @ square, 6 * cubes @ power]
        return [part.reshape(len(mixes), *u.shape) for part in found]
