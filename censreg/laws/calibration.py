"""Where each censored value may lie, given every covariate's bounds: a Gaussian copula."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from censreg.design.design import Design
from censreg.errors import ConvergenceError, DataError
from censreg.laws.fitted import require_information
from censreg.laws.margin import Margin
from censreg.numerics.distributions import NORMAL, capped_exp, truncated_normal_quantile
from censreg.numerics.propagation import BoundedNormals
from censreg.reading.censored import Censored
from censreg.typing import Array

#: Equally likely values that stand for each censored one.
NODES = 16
_SHARES = (np.arange(NODES)[:, None] + 0.5) / NODES
#: An open end's mean length is at most this share of the range that is seen; above a logged
#: value, at most this many logs.
_LONGEST_TAIL, _LONGEST_LOG = 0.6, 0.8
#: The most numbers held at once: for each row and covariate, its nodes and a row of an inverse.
MAX_CELLS = 300_000_000


class _Covariate:
    """One covariate's margin and its nodes. After a delayed entry, it is the time since entry."""

    def __init__(self, x: Censored, z: Array, weights: Array, positive: bool) -> None:
        require_information(x)
        self.x, self.positive, self.weights = x, positive, weights
        self.rows = np.flatnonzero(~x.exact)
        self.origin = np.zeros(len(x)) if x.entry is None else np.maximum(x.entry, -1e3 * x.size)
        since = Censored(x.lower - self.origin, x.upper - self.origin)
        if not since.could_be_positive:
            scales = [False]
        else:
            # Only a row with no lower bound leaves it open whether X can be negative.
            scales = [True] if positive or not x.left.any() else [True, False]
        fits = []
        for log in scales:
            ends = np.array([since.lower, since.upper])
            ends = np.log(np.maximum(ends, 0)) if log else ends
            normal = Margin.normal(ends[0], ends[1], z, weights)
            jacobian = log * weights[x.exact] @ ends[0, x.exact]
            fits.append((normal.point.value - jacobian, log, ends, normal))
        _, self.log, self.ends, normal = max(fits, key=lambda fit: fit[0])
        closed = x.interval & ~x.open_below
        self.margin = normal.bent(self.ends[0], self.ends[1], z, weights, self.log, closed)
        self.index = self.margin.index(z)
        #: The bounds of the normal score, less its mean.
        self.bounds = np.array([self.margin.score(end) for end in self.ends]) - self.index

    def place(self, centres: Array, spreads: Array) -> Array:
        """Set the nodes, given the other covariates, and return the values of X at them."""
        rows, x = self.rows, self.x
        self.standard = (self.bounds[:, rows] - centres[rows]) / spreads[rows]
        self.errors = truncated_normal_quantile(self.standard[0], self.standard[1], _SHARES)[0]
        self.scores = self.index[rows] + centres[rows] + spreads[rows] * self.errors
        self.t = self.margin.line.inverse(self.scores, self.margin.slopes)
        self.tamed, self.shortening = self._tamed()
        inside = (capped_exp(self.tamed, 100.0) if self.log else self.tamed) + self.origin[rows]
        floor = np.maximum(
            x.lower[rows], 1e-6 * x.upper[rows].clip(0, x.size) if self.positive else -np.inf
        )
        values = np.tile(x.lower, (NODES, 1))
        values[:, rows] = np.clip(inside, floor, x.upper[rows])
        return values

    def _tamed(self) -> tuple[Array, Array]:
        """The nodes with each open end shortened to a modest length, and each row's factor.

        Data that stop between two humps imply an endless tail. Its length is free in any case.
        """
        x, (lower, upper) = self.x, self.ends[:, self.rows]
        bounds, shortening = np.zeros(len(self.rows)), np.ones(len(self.rows))
        longest = _LONGEST_TAIL * np.ptp(self.margin.line.knots)
        for rows, bound, most in (
            (x.open_below[self.rows], upper, longest),
            (x.right[self.rows], lower, min(longest, _LONGEST_LOG) if self.log else longest),
        ):
            if (rows := rows & np.isfinite(bound)).any():
                length = np.abs(self.t[:, rows] - bound[rows]).mean(axis=0)
                typical = np.average(length, weights=self.weights[self.rows][rows])
                bounds[rows], shortening[rows] = bound[rows], min(1, most / typical)
        return bounds + (self.t - bounds) * shortening, shortening

    def derivatives(self, effect: Array) -> tuple[Array, Array]:
        """How the mean of an `effect` at the nodes moves with their centre, and with the slopes."""
        line, slopes, t = self.margin.line, self.margin.slopes, self.t
        # A straight line through the nodes has a slope even where the effect is a step.
        in_x = self.log and not self.positive
        axis = capped_exp(self.tamed, 100.0) if in_x else self.tamed
        rate = slope_on(axis, effect) * self.shortening / slopes[line.piece(t)] / NODES
        rate *= axis if in_x else 1.0
        logs = NORMAL.logpdf(self.standard[:, None]) - NORMAL.logpdf(self.errors)
        on_ends = (rate * np.array([1 - _SHARES, _SHARES]) * capped_exp(logs, 30.0)).sum(axis=1)
        on_slopes = sum(
            line.ramps(end) * pull[:, None] for end, pull in zip(self.ends[:, self.rows], on_ends)
        )
        return rate.sum(axis=0) - on_ends.sum(axis=0), on_slopes - line.summed_ramps(t, rate)


class Calibration:
    """A flexible joint law of the censored covariates, fitted to their bounds alone.

    Attributes
    ----------
    values : list of ndarray
        For each covariate, equally likely values in each row, shaped (nodes, rows).
    """

    def __init__(self, design: Design) -> None:
        count, self.z, weights = len(design.x), design.covariates["x"].matrix, design.law_weights
        if len(design) * count * (count + NODES) > MAX_CELLS:
            most = MAX_CELLS // (count * (count + NODES))
            raise DataError(
                f"With {count} censored covariates, method='tail_free' takes up to {most:,} rows.",
                "Use fewer of them.",
                ["complete_case"],
            )
        self.parts: list[_Covariate] = []
        with np.errstate(all="ignore"):
            for x, positive in zip(design.x, design.needs_positive()):
                try:
                    self.parts.append(_Covariate(x, self.z, weights, positive))
                except ConvergenceError as error:
                    raise ConvergenceError(
                        f"The law of {x.name} could not be fitted: {error}. Too few of its values "
                        "are known. List fewer covariates in x_formula."
                    ) from None
            lower, upper = np.array([part.bounds for part in self.parts]).transpose(1, 2, 0)
            self.normals = normals = BoundedNormals(lower, upper, weights)
            self.values = [
                part.place(normals.centres[:, j], normals.spreads[:, j])[_shuffle(j)]
                for j, part in enumerate(self.parts)
            ]

    def _in_order(self, effects: Sequence[Array]) -> list[Array]:
        """Each covariate's effect in its censored rows, with its nodes rising."""
        return [e[:, self.parts[j].rows][np.argsort(_shuffle(j))] for j, e in enumerate(effects)]

    def variances(self, effects: Sequence[Array], among: Array) -> Array:
        """The variance in each row of a sum of effects, one for each covariate, at the nodes.

        Only the values that `among` marks, shaped (rows, covariates), count.
        """
        own, slopes = np.zeros((2, *among.shape))
        for j, (part, effect) in enumerate(zip(self.parts, self._in_order(effects))):
            own[part.rows, j], slopes[part.rows, j] = effect.var(0), slope_on(part.scores, effect)
        return np.maximum(
            (own * among).sum(axis=1) + self.normals.cross_variance(slopes * among), 0
        )

    def carried(self, effects: Sequence[Array], loads: Array) -> tuple[Array, Array]:
        """What the fitted law adds to the error of ``loads.T @ mean effect``.

        That is each row's influence, and the covariance that is owed to the law's prior.
        """
        on_centres, on_slopes = np.zeros(self.normals.centres.shape), []
        with np.errstate(all="ignore"):
            for j, (part, effect) in enumerate(zip(self.parts, self._in_order(effects))):
                on_centres[part.rows, j], own = part.derivatives(effect)
                on_slopes.append(own.T @ loads[part.rows])
        on_means = self.normals.through_means(on_centres)
        influence, prior = self.normals.carried(on_means, loads), np.zeros((loads.shape[1],) * 2)
        for j, (part, own) in enumerate(zip(self.parts, on_slopes)):
            # A row's score in this covariate also informs the others.
            typical = part.ends[0].copy()
            typical[part.rows] = part.t[NODES // 2]
            onward = loads * (on_centres - on_means)[:, j, None]
            own = (own + part.margin.line.ramps(typical).T @ onward) * part.margin.slopes[:, None]
            found = part.margin.carried(np.vstack([own, (self.z.T * on_means[:, j]) @ loads]))
            influence, prior = influence + found[0], prior + found[1]
        return influence, prior


def slope_on(axis: Array, values: Array) -> Array:
    """The least-squares slope across each row's nodes."""
    centred = axis - axis.mean(axis=0)
    rises = np.einsum("kn,kn->n", centred, values - values[0])
    return rises / np.maximum(np.einsum("kn,kn->n", centred, centred), 1e-300)


@cache
def _shuffle(number: int) -> Array:
    """An order for a covariate's nodes that is nearly uncorrelated with those of the earlier ones.

    The mean over the nodes of a product of two covariates is then near the product of their means.
    """
    if number == 0:
        return np.arange(NODES)
    orders = np.random.default_rng(number).permuted(np.tile(np.arange(NODES), (500, 1)), axis=1)
    earlier = np.array([_shuffle(j) for j in range(number)]) - (NODES - 1) / 2
    return orders[np.abs(orders @ earlier.T).max(axis=1).argmin()]
