"""A quick flexible law for one covariate: a rising broken line in X is normal given the rest."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from censreg.errors import ConvergenceError
from censreg.numerics.distributions import NORMAL
from censreg.numerics.newton import inverse_information, maximize
from censreg.typing import Array

#: Knots reach this far from the centre, in standard deviations.
_REACH = 2.8
#: Their spacing, where the law only orders the non-detects and where it must fill closed brackets.
_COARSE, _FINE = 0.35, 0.2
#: The log slope's trend per standard deviation is 0 for a lognormal law and 0.2 to 0.5 for gamma,
#: Weibull and uniform ones, on the log scale. This is its prior mean there, and its prior SD.
_TREND, _TREND_SD = 0.2, 0.2
#: Prior SDs of the change in that trend over one standard deviation. The first suits any law with
#: one hump; brackets that show more, as two humps do, get the next while the evidence rises.
_BEND_SDS = (0.7, 2.0, 6.0)
#: The prior SD of the most that one covariate moves any row's normal score.
_EFFECT_SD = 4.0


@dataclass(frozen=True, eq=False)
class BrokenLine:
    """Rising straight pieces between evenly spaced knots; the outer two go on for ever."""

    knots: Array

    def __len__(self) -> int:
        return len(self.knots) - 1

    def ramps(self, t: Array) -> Array:
        """How much of each piece lies between the middle knot and t; zero where t is infinite."""
        low, high = np.append(-np.inf, self.knots[1:-1]), np.append(self.knots[1:-1], np.inf)
        middle = self.knots[len(self) // 2]
        held = np.where(np.isfinite(t), t, middle)[:, None]
        return np.minimum(np.maximum(held, low), high) - np.clip(middle, low, high)

    def piece(self, t: Array) -> Array:
        """The piece that holds each value."""
        steps = (t - self.knots[0]) / (self.knots[1] - self.knots[0])
        return np.clip(steps, 0, len(self) - 1).astype(np.intp)

    def summed_ramps(self, t: Array, weights: Array) -> Array:
        """`ramps` of values shaped (nodes, rows), weighted and summed over the nodes."""
        piece, shape = self.piece(t), (t.shape[1], len(self))
        cells = (piece + len(self) * np.arange(shape[0])).ravel()
        mass, along = (
            np.bincount(cells, values.ravel(), np.prod(shape)).reshape(shape)
            for values in (weights, weights * (t - self.knots[piece]))
        )
        return mass @ self.ramps(self.knots[:-1]) + along

    def inverse(self, score: Array, slopes: Array) -> Array:
        """The values of t at which the line reaches each score."""
        heights = self.ramps(self.knots[:-1]) @ slopes
        piece = np.searchsorted(heights[1:], score)
        return self.knots[piece] + (score - heights[piece]) / slopes[piece]


class _Bounds:
    """The log-likelihood of the bounds, in the log slopes and then the covariates' effects."""

    def __init__(
        self, line: BrokenLine, lower: Array, upper: Array, z: Array, weights: Array
    ) -> None:
        self.exact = exact = lower == upper
        self.line, self.size, self.weights = line, len(line), weights
        self.extremes = np.abs(z).max(axis=0)
        self.seen = np.hstack([line.ramps(lower[exact]), -z[exact]])
        self.pieces = line.piece(lower[exact])
        self.counts = np.bincount(self.pieces, weights[exact], self.size)
        self.gram = (self.seen.T * weights[exact]) @ self.seen
        ends = np.array([lower[~exact], upper[~exact]])
        self.ends = np.array([np.hstack([line.ramps(end), -z[~exact]]) for end in ends])
        self.open = np.where(np.isinf(ends), ends, 0)
        # The prior's mean and precision.
        self.centre, self.penalty = np.zeros(len(self.gram)), np.zeros(self.gram.shape)


class _Point:
    """That likelihood, with its prior, at one value of the parameters."""

    def __init__(self, bounds: _Bounds, params: Array) -> None:
        m, weights = bounds.size, bounds.weights[~bounds.exact]
        self.bounds, self.linear = bounds, np.append(np.exp(params[:m]), params[m:])
        self.jacobian = np.append(self.linear[:m], np.ones(len(params) - m))
        scores = bounds.ends @ self.linear
        log_mass = NORMAL.log_between(*(scores + bounds.open))
        mills_ratios = np.exp(NORMAL.logpdf(scores + bounds.open) - log_mass) * [[-1], [1]]
        self.rows = np.einsum("en,enp->np", mills_ratios, bounds.ends)
        bent, prior = bounds.gram @ self.linear, bounds.penalty @ (params - bounds.centre)
        self.value = float(
            weights @ log_mass
            + bounds.counts @ params[:m]
            - (self.linear @ bent + (params - bounds.centre) @ prior) / 2
        )
        gradient = (weights @ self.rows - bent) * self.jacobian
        hessian = -bounds.gram - (self.rows.T * weights) @ self.rows
        for end, ratio, score in zip(bounds.ends, mills_ratios, scores):
            hessian -= (end.T * (weights * ratio * score)) @ end
        self.hessian = hessian * self.jacobian * self.jacobian[:, None] - bounds.penalty
        self.hessian[range(m), range(m)] += gradient[:m]
        self.gradient = gradient - prior
        self.gradient[:m] += bounds.counts

    def scores(self) -> Array:
        """Each row's weighted share of the gradient."""
        bounds, exact = self.bounds, self.bounds.exact
        scores = np.empty((len(exact), len(self.jacobian)))
        scores[~exact] = self.rows
        scores[exact] = -bounds.seen * (bounds.seen @ self.linear)[:, None]
        scores *= self.jacobian
        scores[exact, bounds.pieces] += 1
        return scores * bounds.weights[:, None]


@dataclass(frozen=True, eq=False)
class Margin:
    """``line(t) - z @ effects`` is standard normal, where t is X or its logarithm.

    A prior keeps the line smooth. Bounds say little of the law inside a bracket, and there the
    prior's own uncertainty is what remains.
    """

    line: BrokenLine
    #: The log of each piece's slope, then the covariates' effects.
    params: Array
    point: _Point

    @classmethod
    def normal(cls, lower: Array, upper: Array, z: Array, weights: Array) -> Margin:
        """Fit one straight piece, which is the normal law, to bounds on t."""
        ends = np.array([lower, upper])
        finite = np.isfinite(ends)
        shares = weights * finite / np.maximum(finite.sum(axis=0), 1) / weights.sum()
        centre = np.sum(shares[finite] * ends[finite])
        spread = np.sqrt(np.sum(shares[finite] * (ends[finite] - centre) ** 2)) or 1.0
        start = np.append(-np.log(1.3 * spread), np.zeros(z.shape[1]))
        line = BrokenLine(np.array([centre, centre + spread]))
        bounds = _Bounds(line, lower, upper, z, weights)
        bounds.centre[0] = start[0]
        return cls._fit(bounds, np.full((1, 1), 0.1), start)

    def bent(
        self, lower: Array, upper: Array, z: Array, weights: Array, log: bool, closed: Array
    ) -> Margin:
        """Refit the normal law with many pieces. `closed` marks the rows in closed brackets."""
        index, slope = self.index(z), self.slopes[0]
        mean = np.average(index, weights=weights)
        spread = np.sqrt(1 + np.average((index - mean) ** 2, weights=weights)) / slope
        centre, ends = self.line.knots[0] + mean / slope, np.array([lower, upper])
        # On the log scale, a bracket that starts at zero reaches down for ever.
        seen = (np.append(ends[np.isfinite(ends)], lower[closed]) - centre) / spread
        first, last = np.clip([seen.min(), seen.max()], -_REACH, _REACH)
        spacing = _FINE if closed.any() else _COARSE
        m = max(int(np.ceil((last - first) / spacing)), 2)
        places, step = np.linspace(first, max(last, first + 2 * spacing), m + 1, retstep=True)
        line = BrokenLine(centre + spread * places)
        bounds = _Bounds(line, lower, upper, z, weights)
        bounds.centre[:m] = np.log(slope) + log * _TREND * (places[1:] - step / 2)
        bends = np.diff(np.eye(m), 2, axis=0) / step**1.5
        rise = np.diff(np.eye(m), axis=0).mean(axis=0) / (step * _TREND_SD)
        start = np.append(np.full(m, np.log(slope)), self.params[1:])
        start[m] -= slope * (line.knots[m // 2] - self.line.knots[0])
        best = None
        for sd in _BEND_SDS[: None if closed.any() else 1]:
            penalty = bends.T @ bends / sd**2 + np.outer(rise, rise) * (_BEND_SDS[0] / sd) ** 2
            try:
                found = self._fit(copy(bounds), penalty + 0.1 / m**2, start)
            except ConvergenceError:
                if best is None:
                    raise
                break
            if best is not None and found.evidence <= best.evidence:
                break
            best, start = found, found.params
        assert best is not None
        return best

    @classmethod
    def _fit(cls, bounds: _Bounds, penalty: Array, start: Array) -> Margin:
        bounds.penalty = block_diag(penalty, np.diag((bounds.extremes / _EFFECT_SD) ** 2))
        found = maximize(lambda params: _Point(bounds, params), start, 0.1, penalty=bounds.penalty)
        return cls(bounds.line, found.params, found.surface)

    @property
    def evidence(self) -> float:
        """Laplace's approximation to the log of the marginal likelihood."""
        sizes = [np.linalg.slogdet(m)[1] for m in (self.point.bounds.penalty, -self.point.hessian)]
        return self.point.value + (sizes[0] - sizes[1]) / 2

    @cached_property
    def slopes(self) -> Array:
        """The slope of each piece."""
        return np.exp(self.params[: len(self.line)])

    def index(self, z: Array) -> Array:
        """The mean of each row's normal score."""
        return z @ self.params[len(self.line) :]

    def score(self, t: Array) -> Array:
        """The normal score of values of t, which may be infinite."""
        return np.where(np.isfinite(t), self.line.ramps(t) @ self.slopes, t)

    def carried(self, gradient: Array) -> tuple[Array, Array]:
        """For quantities with this gradient, shaped (parameters, quantities), their uncertainty.

        That is each row's influence on them, and the covariance that is owed to the prior.
        """
        moved = inverse_information(self.point.hessian) @ gradient
        return self.point.scores() @ moved, moved.T @ self.point.bounds.penalty @ moved
