"""Survival curves that vary freely with the covariates: kernels, quantiles and learners."""

from __future__ import annotations

from typing import Any

import numpy as np

from censreg.design.design import Covariates
from censreg.errors import ConvergenceError, DataError, NotApplicableError, OptionError
from censreg.laws.steps.cox import MAX_LEVELS, Strata
from censreg.laws.steps.curves import CurveLaw, thinned
from censreg.laws.steps.learners import SurvivalLearner
from censreg.numerics.risk_sets import range_sums
from censreg.reading.censored import Censored
from censreg.typing import Array

MAX_QUANTILE_ROWS = 20_000
#: A quantile is smoothed over about one exact value in so many.
_SMOOTHED_OVER = 50
#: A line has settled once its step is about half a row, and has no end past so many mean times.
_SETTLED, _FAR = 0.25, 1e3


class KernelLaw(CurveLaw):
    """The kernel-smoothed Nelson-Aalen estimator of Garcia and Parast (2021).

    It smooths over one or two continuous covariates, and stratifies on discrete ones.
    """

    name = "kernel"

    def coordinates(self, z: Array) -> Array:
        """What is smoothed over, shaped (coordinates, rows)."""
        return z[:, self._continuous].T

    def prepare(self, covariates: Covariates) -> None:
        """Choose the coordinates and the strata."""
        z = covariates.matrix
        self._continuous = np.array([len(np.unique(column)) > MAX_LEVELS for column in z.T])
        if self._continuous.sum() > 2:
            raise OptionError(
                f"The kernel law smooths over at most two continuous covariates, not "
                f"{self._continuous.sum()}. Use x_model='index', which smooths over their index."
            )
        self._discrete = np.flatnonzero(~self._continuous)

    def fit(self, covariates: Covariates) -> None:
        self.prepare(covariates)
        sets, z = self.sets, covariates.matrix
        self._strata = Strata(covariates.select(self._discrete), self.name, "x_formula")
        if len(self._strata) > 50:
            raise DataError(f"The kernel law takes up to 50 strata, not {len(self._strata)}.")
        ends, self.times = thinned(sets.times, sets.deaths / sets.at_risk(sets.weights), 200)
        points = self.coordinates(z)
        self._range = [
            np.quantile(c, [0.005, 0.995], weights=sets.weights, method="inverted_cdf")
            for c in points
        ]
        self._count = (1, 33, 13)[len(points)]
        # Smoothing less than would suit the curve itself keeps the regression's bias small.
        width = 1.5 * (sets.deaths.sum() / len(self._strata)) ** (-1 / (2 + len(points)))
        spreads = np.sqrt([np.cov(c, aweights=sets.weights, bias=True) for c in points]).reshape(
            -1, 1
        )
        codes, curves = self._strata.of(z[:, self._discrete]), []
        for code, *place in np.ndindex(len(self._strata), *[self._count] * len(points)):
            centre = [
                low + (high - low) * k / (self._count - 1)
                for (low, high), k in zip(self._range, place)
            ]
            distance = (((points - np.reshape(centre, (-1, 1))) / (spreads * width)) ** 2).sum(
                axis=0
            )
            near = sets.weights * (codes == code) * np.exp(-np.minimum(distance / 2, 30))
            deaths = np.bincount(sets.last, near * sets.event, len(sets) + 1)[1:]
            at_risk = range_sums(sets.first, sets.last, near, len(sets))
            curves.append(np.cumsum(deaths / np.maximum(at_risk, 1e-300))[ends])
        self._curves = np.transpose(curves)

    def hazards(self, z: Array) -> Array:
        corners = [(self._strata.of(z[:, self._discrete]), np.ones(len(z)))]
        for column, (low, high) in zip(self.coordinates(z), self._range):
            place = np.clip((column - low) / (high - low or 1), 0, 1 - 1e-12) * (self._count - 1)
            left, share = place.astype(int), place % 1
            corners = [
                (index * self._count + left + step, weight * part)
                for index, weight in corners
                for step, part in ((0, 1 - share), (1, share))
            ]
        return np.sum([self._curves[:, index] * weight for index, weight in corners], axis=0)


class IndexLaw(KernelLaw):
    """The kernel estimator on the index of a Cox model, after D'Angelo and Weissfeld (2008)."""

    name = "single index"

    def prepare(self, covariates: Covariates) -> None:
        self._slopes, self._discrete = (
            self.cox(covariates).partial.coefficients,
            np.zeros(1, int),
        )

    def coordinates(self, z: Array) -> Array:
        return (z[:, 1:] @ self._slopes)[None][: len(self._slopes)]


class QuantileLaw(CurveLaw):
    """Quantiles that are linear in the covariates, after Wang and Feng (2012).

    Each solves Peng and Huang's equation, lightly smoothed, given the hazard that the earlier ones
    imply.
    """

    name = "conditional quantiles"

    def fit(self, covariates: Covariates) -> None:
        sets, z = self.sets, covariates.matrix
        if len(z) > MAX_QUANTILE_ROWS:
            raise DataError(f"The quantile law takes up to {MAX_QUANTILE_ROWS:,} rows. Use 'cox'.")
        if self.entry is not None:
            raise NotApplicableError("The quantile law has no form for delayed entry. Use 'cox'.")
        unit, weights = sets.time.mean(), sets.weights / sets.weights.mean()
        exact = (sets.time[sets.event] / unit, z[sets.event], weights[sets.event])
        lines: list[Array] = []
        levels, exposure, followed = [0.0], np.zeros(len(z)), np.ones(len(z))
        first = np.eye(z.shape[1])[0] * exact[0].min()
        for hazard in -np.log1p(-np.arange(0.02, 0.99, 0.02)):
            target = (weights * (exposure + followed * (hazard - levels[-1]))) @ z
            guess = 2 * lines[-1] - lines[-2] if len(lines) > 2 else lines[-1] if lines else first
            if (line := _quantile_line(*exact, target, guess)) is None:
                break
            still = sets.time >= z @ line * unit
            # A row that leaves during a step is exposed to half of its hazard.
            exposure += (followed + still) / 2 * (hazard - levels[-1])
            levels, lines, followed = [*levels, hazard], [*lines, line], still.astype(float)
        if len(lines) < 5:
            raise ConvergenceError("Too few values are exact to fit their quantiles. Use 'spline'.")
        self._levels, self._lines = np.array(levels), np.array(lines) * unit
        self.times = thinned(sets.times, sets.deaths, 200)[1]

    def hazards(self, z: Array) -> Array:
        quantiles = np.sort(np.maximum(self._lines @ z.T, 1e-9 * self.end), axis=0)
        edges, times = np.vstack([np.zeros(len(z)), quantiles]), self.times[:, None]
        # One interpolation serves every row, once each has a stretch of the line to itself.
        apart = np.arange(len(z)) * 2 * edges[-1].max()
        places = np.minimum(times, edges[-1]) + apart
        total = np.interp(places.T, (edges + apart).T.ravel(), np.tile(self._levels, len(z))).T
        # Past a row's last quantile, its hazard goes on at the mean rate of the later half.
        middle = len(edges) // 2
        rate = (self._levels[-1] - self._levels[middle]) / np.maximum(
            edges[-1] - edges[middle], 1e-3 * self.end
        )
        return total + rate * np.maximum(times - edges[-1], 0)


def _quantile_line(
    time: Array, z: Array, weights: Array, target: Array, line: Array
) -> Array | None:
    """The line below which the weighted rows of z sum to `target`; None if there is none.

    Times and weights have means near one.
    """
    gaps, nearest = z @ line - time, max(len(time) // _SMOOTHED_OVER, 2 * len(line))
    width = max(np.partition(np.abs(gaps), k := min(nearest, len(time) - 1))[k] / 2, 1e-6)
    # The smoothing law has long tails, so that Newton's steps always have a slope to follow.
    u, half, ridge = gaps / width, weights / 2, 1e-9 * np.eye(len(line))
    root = np.sqrt(1 + u * u)
    for _ in range(30):
        shortfall = target - (half + half * u / root) @ z
        step = np.linalg.solve((z.T * (half / (root * root * root))) @ z + ridge, shortfall)
        if step @ shortfall < _SETTLED:
            return line + width * step
        for _ in range(30):
            moved = u + z @ step
            there = np.sqrt(1 + moved * moved)
            if half @ (moved + there - u - root) <= target @ step:
                break
            step /= 3
        line, u, root = line + width * step, moved, there
        if abs(line[0]) > _FAR:
            break
    return None


class LearnedLaw(CurveLaw):
    """The curves of a scikit-survival estimator."""

    def __init__(
        self, x: Censored, covariates: Covariates, weights: Array, tail: str | None, model: Any
    ) -> None:
        self.model, self.name = model, type(model).__name__
        super().__init__(x, covariates, weights, tail)

    def fit(self, covariates: Covariates) -> None:
        sets = self.sets
        if self.entry is not None:
            raise NotApplicableError(f"{self.name} takes no delayed entry. Use 'cox' or 'spline'.")
        self.learner = SurvivalLearner(
            self.model, sets.time, sets.event, covariates.matrix, sets.weights
        )
        self.times = self.learner.times

    def hazards(self, z: Array) -> Array:
        curves = np.vstack([curves[:, 1:] for _, curves in self.learner.curves(z)])
        return -np.log(np.maximum(curves.T, 1e-300))
