"""Nodes for the integrals over several censored covariates at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from censreg.errors import ConvergenceError
from censreg.laws.base import NormalScale
from censreg.numerics import boxes
from censreg.numerics.boxes import Shape
from censreg.numerics.factors import Nodes
from censreg.typing import Array

_IRRATIONALS = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37])


@dataclass(frozen=True)
class Axis:
    """One covariate: where it lies on the scale of its integral."""

    positive: bool
    centre: float
    width: float
    #: A flexible law is integrated in its normal scores, where it has no humps and no jumps.
    scale: NormalScale | None = None


@dataclass(frozen=True)
class BoxNodes:
    """Lays nodes that suit an integrand. With `rng`, they are a weighted random sample."""

    axes: Sequence[Axis]
    log_integrand: Callable[[Nodes], Array]
    shape: Shape
    effort: int
    rng: np.random.Generator | None

    def nodes_per_row(self, dimensions: int) -> int:
        """Roughly how many a row with so many censored values gets."""
        if dimensions > self.shape.most_axes or (dimensions and self.rng is not None):
            return 16 * self.effort
        if self.shape is Shape.NORMAL:
            return [1, 3, 40][dimensions]
        return int(self.shape.count(dimensions, self.effort) ** dimensions)

    def lay(self, rows: Array, lower: Array, upper: Array) -> tuple[Nodes, Array]:
        """Nodes and log weights for rows that have the same number of censored values."""
        is_open, positive = lower < upper, [axis.positive for axis in self.axes]
        hidden = np.nonzero(is_open.T)[1].reshape(len(rows), -1).T
        if not len(hidden):
            return Nodes(rows, list(lower[:, None]), positive), np.zeros((1, len(rows)))

        def nodes_at(points: Array) -> tuple[Nodes, Array]:
            natural = np.repeat(lower[:, None], points.shape[1], axis=1)
            natural[hidden, :, np.arange(len(rows))] = points.transpose(0, 2, 1)
            log_rates = np.zeros(natural.shape[1:])
            for axis, values, which in zip(self.axes, natural, is_open):
                if axis.scale is not None and which.any():
                    values[:, which], own = axis.scale.values(values[:, which])
                    log_rates[:, which] += own
            return Nodes(rows, list(natural), positive), log_rates

        def log_integrand(points: Array) -> Array:
            nodes, log_rates = nodes_at(points)
            return self.log_integrand(nodes) + log_rates

        low, high = (np.take_along_axis(self._scaled(end), hidden, 0) for end in (lower, upper))
        points, log_weights = self._points(log_integrand, hidden, low, high)
        nodes, log_rates = nodes_at(points)
        return nodes, log_weights + log_rates

    def _scaled(self, ends: Array) -> Array:
        return np.array([a.scale.scores(t) if a.scale else t for a, t in zip(self.axes, ends)])

    def _points(
        self, log_integrand: Callable[[Array], Array], hidden: Array, low: Array, high: Array
    ) -> tuple[Array, Array]:
        centre, width = np.array([(axis.centre, axis.width) for axis in self.axes]).T[:, hidden]
        inset, normal = np.minimum(0.8 * width, (high - low) / 2), self.shape is Shape.NORMAL
        centre = np.clip(centre, low + inset, high - inset)
        try:
            fit = boxes.approximate(log_integrand, low, high, centre, width, normal)
        except np.linalg.LinAlgError:
            raise ConvergenceError(
                "An integral over the censored values did not converge."
            ) from None
        if len(hidden) <= self.shape.most_axes and self.rng is None:
            return boxes.product_points(*fit, low, high, self.effort, self.shape)
        # Shifts come from the row's own values, so the order of the rows plays no part.
        key = np.round(((fit[0] - centre) / width).sum(axis=0) * 30)
        shifts = key * _IRRATIONALS[: len(hidden), None]
        shifts = shifts if self.rng is None else self.rng.random(low.shape)
        return boxes.sampled_points(
            *fit, low, high, 16 * self.effort, shifts, self.shape is not Shape.ANY
        )
