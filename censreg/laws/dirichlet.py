"""Laws with Dirichlet priors, for ``method="bayes"``. Each is one part of a Gibbs sampler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from censreg.errors import OptionError, require_count
from censreg.laws.steps.turnbull import turnbull
from censreg.numerics.distributions import truncated_normal_quantile
from censreg.reading.censored import Censored
from censreg.typing import Array

#: The outcome's log density in the censored rows, at values of X shaped (values, rows).
OutcomeAt = Callable[[Array], Array]


def _choose(weights: Array, rng: np.random.Generator) -> Array:
    """One row number for each column, in proportion to its weights."""
    totals = np.cumsum(weights, axis=0)
    return (totals[:-1] < rng.random(weights.shape[1]) * totals[-1]).sum(axis=0)


@dataclass(frozen=True)
class DirichletMixture:
    """X, or log X if it is positive, is linear in Z plus a Dirichlet-process mixture of normals.

    Parameters
    ----------
    components : int
        Where the stick-breaking is cut off.
    """

    components: int = 12
    name = "Dirichlet-process mixture"

    def begin(
        self, x: Censored, z: Array, positive: bool, rng: np.random.Generator
    ) -> _MixtureState:
        """A chain's first state."""
        require_count("components", self.components, 2, 100)
        return _MixtureState(self.components, x, z[:, 1:], positive, rng)


class _MixtureState:
    def __init__(
        self, k: int, x: Censored, z: Array, positive: bool, rng: np.random.Generator
    ) -> None:
        self.rng, self.z, self.positive, self.hidden = rng, z, positive, np.flatnonzero(~x.exact)
        with np.errstate(divide="ignore"):
            ends = (
                np.log(np.maximum([x.lower, x.upper], 0))
                if positive
                else np.array([x.lower, x.upper])
            )
        known = ends[np.isfinite(ends)]
        self.centre, self.spread = known.mean(), known.std()
        self.lower, self.upper = (ends - self.centre) / self.spread
        inset = np.minimum(0.3, (self.upper - self.lower) / 2)
        self.t = np.clip(0, self.lower + inset, self.upper - inset)
        self.means, self.sds = rng.normal(size=k), np.full(k, 0.6)
        self.shares, self.slopes, self.concentration = np.full(k, 1 / k), np.zeros(z.shape[1]), 1.0

    def value(self, t: Array) -> Array:
        natural = self.centre + self.spread * t
        return np.exp(natural) if self.positive else natural

    @property
    def x(self) -> Array:
        """The current value of X in every row."""
        return self.value(self.t)

    def _densities(self, residual: Array) -> Array:
        logs = -0.5 * ((residual - self.means[:, None]) / self.sds[:, None]) ** 2
        return np.exp(np.maximum(logs, -600)) * (self.shares / self.sds)[:, None]

    def sweep(self, outcome_at: OutcomeAt) -> None:
        """Update the mixture, then the censored values."""
        rng, k, residual = self.rng, len(self.means), self.t - self.z @ self.slopes
        label = _choose(self._densities(residual), rng)
        counts = np.bincount(label, minlength=k)
        sticks = rng.beta(1 + counts[:-1], self.concentration + counts[:0:-1].cumsum()[::-1]).clip(
            1e-12, 1 - 1e-12
        )
        self.shares = np.append(sticks, 1) * np.append(1, np.cumprod(1 - sticks))
        self.concentration = rng.gamma(2 + k - 1, 1 / (2 - np.log1p(-sticks).sum()))
        precision = counts / self.sds**2 + 1 / 1.5**2
        self.means = rng.normal(
            np.bincount(label, residual, k) / self.sds**2 / precision, precision**-0.5
        )
        squares = np.bincount(label, (residual - self.means[label]) ** 2, k)
        self.sds = rng.gamma(2 + counts / 2, 1 / (0.1 + squares / 2)) ** -0.5
        weighted = self.z.T / self.sds[label] ** 2
        root = np.linalg.cholesky(weighted @ self.z + np.eye(len(weighted)) / 25)
        pull = np.linalg.solve(root, weighted @ (self.t - self.means[label]))
        self.slopes = np.linalg.solve(root.T, pull + rng.normal(size=len(pull)))
        self._move_hidden(outcome_at)

    def _move_hidden(self, outcome_at: OutcomeAt) -> None:
        """A draw from the law, which mixes when the outcome says little; then a short step."""
        rng, rows = self.rng, self.hidden
        shift, lower, upper = self.z[rows] @ self.slopes, self.lower[rows], self.upper[rows]
        low, high = (
            (end - shift - self.means[:, None]) / self.sds[:, None] for end in (lower, upper)
        )
        # Mirrored so that a range far out in the upper tail keeps its digits.
        mirror = np.where(low > 0, -1, 1)
        masses = np.abs(special.ndtr(mirror * high) - special.ndtr(mirror * low)) + 1e-300
        label, columns = _choose(masses * self.shares[:, None], rng), np.arange(len(rows))
        u = truncated_normal_quantile(
            low[label, columns], high[label, columns], rng.random(len(rows))
        )[0]
        both = np.array([self.t[rows], shift + self.means[label] + self.sds[label] * u])
        logs = outcome_at(self.value(both))
        take = logs[1] - logs[0] > np.log(rng.random(len(rows)))
        t, here = np.where(take, both[1], both[0]), np.where(take, logs[1], logs[0])
        step = t + rng.normal(size=len(rows)) * 10 ** rng.uniform(-2, 0)
        step = np.where((lower < step) & (step < upper), step, t)
        law = np.log(
            self._densities(step - shift).sum(axis=0) / self._densities(t - shift).sum(axis=0)
        )
        take = outcome_at(self.value(step[None]))[0] - here + law > np.log(rng.random(len(rows)))
        self.t[rows] = np.where(take, step, t)


@dataclass(frozen=True)
class DirichletGrid:
    """X lies on a grid, with a Dirichlet prior on its probabilities (Calle and Gomez).

    It assumes that X is independent of Z, so it needs ``x_formula="1"`` if there is a Z.

    Parameters
    ----------
    points : sequence of float, optional
        By default 40 even points over the range of the bounds, and more until every row has one.
    concentration : float
        The prior's total weight, in rows.
    """

    points: Sequence[float] | None = None
    concentration: float = 5.0
    name = "Dirichlet on a grid"

    def begin(self, x: Censored, z: Array, positive: bool, rng: np.random.Generator) -> _GridState:
        """A chain's first state."""
        if z.shape[1] > 1:
            raise OptionError(
                "The Dirichlet grid assumes that X is independent of the other covariates. Set "
                "x_formula='1' to accept that, or use x_model='dirichlet'."
            )
        points = (
            _default_grid(x) if self.points is None else np.unique(np.asarray(self.points, float))
        )
        return _GridState(points, self.concentration, x, rng)


def _default_grid(x: Censored) -> Array:
    ends = np.concatenate([x.lower, x.upper])
    low, high = ends[np.isfinite(ends)].min(), ends[np.isfinite(ends)].max()
    high += (high - low) / 4 * x.right.any()
    low = low / 4 if low > 0 else low - (high - low) / 4 * x.left.any()
    points = low + (high - low) * (np.arange(40) + 0.5) / 40
    missed = ~x.exact & (
        np.searchsorted(points, x.lower, "right") == np.searchsorted(points, x.upper)
    )
    if not missed.any():
        return points
    # Every row holds one of Turnbull's innermost intervals.
    curve = turnbull(x.take(np.flatnonzero(missed)), np.ones(missed.sum()))
    return np.union1d(points, Censored(curve.lower, curve.upper).recorded)


class _GridState:
    def __init__(
        self, points: Array, concentration: float, x: Censored, rng: np.random.Generator
    ) -> None:
        self.points, self.rng, self.hidden = points, rng, np.flatnonzero(~x.exact)
        self.allowed = (x.lower[self.hidden] <= points[:, None]) & (
            points[:, None] <= x.upper[self.hidden]
        )
        if not self.allowed.any(axis=0).all():
            raise OptionError(f"Some rows of {x.name} hold none of the grid's points. Add more.")
        nearest = np.searchsorted((points[1:] + points[:-1]) / 2, x.lower[x.exact])
        self.fixed = np.bincount(nearest, minlength=len(points)) + concentration / len(points)
        self.label, self.x = _choose(self.allowed, rng), x.lower.copy()
        self.x[self.hidden] = points[self.label]

    def sweep(self, outcome_at: OutcomeAt) -> None:
        """Update the probabilities, then the censored values."""
        shares = self.rng.gamma(self.fixed + np.bincount(self.label, minlength=len(self.points)))
        values = np.where(self.allowed, self.points[:, None], self.x[self.hidden])
        logs = np.where(
            self.allowed, outcome_at(values) + np.log(shares + 1e-300)[:, None], -np.inf
        )
        self.label = _choose(np.exp(logs - logs.max(axis=0)), self.rng)
        self.x[self.hidden] = self.points[self.label]
