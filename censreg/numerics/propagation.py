"""Correlated normal variables known only by their bounds, by expectation propagation (Minka, 2001).

Each bound is replaced by the noisy reading that would leave the same mean and variance. Every
conditional law is then normal, so nothing is sampled and the cost is a small inverse per row.
"""

from __future__ import annotations

import numpy as np

from censreg.errors import ConvergenceError
from censreg.numerics.distributions import NORMAL
from censreg.typing import Array

#: Imaginary uncorrelated rows, which keep the correlations from reaching one in a small sample.
_PRIOR_ROWS = 1.0
#: The search stops when no correlation moves by this share of its standard error.
_SETTLED = 0.15


class BoundedNormals:
    """Estimates the correlations of standard normals from bounds shaped (rows, variables).

    Attributes
    ----------
    centres, spreads : ndarray
        The mean and SD of each variable, given the bounds of all the *others* in its row.
    """

    def __init__(self, lower: Array, upper: Array, weights: Array) -> None:
        (n, k), self.hidden = lower.shape, lower < upper
        self.lower, self.upper = lower[self.hidden], upper[self.hidden]
        self.shares = weights / weights.sum()
        self.centres, self.spreads = np.zeros((n, k)), np.ones((n, k))
        self.readings, self.noises = np.where(self.hidden, 0, lower), np.zeros((n, k))
        self.correlation: Array = np.eye(k)
        self.inverses: Array = np.ones((n, 1, 1))
        if k == 1:
            return
        self._match()
        self.correlation = self._start()
        keep = weights.sum() / (weights.sum() + _PRIOR_ROWS)
        for sweep in range(300):
            before, correlation = self.centres, self.correlation
            self._condition()
            # One step of EM: the mean of each row's second moments, given its readings.
            surprise = (self.mean_scores.T * self.shares) @ self.mean_scores - self._mean_inverse()
            moments = correlation + correlation @ surprise @ correlation
            after = keep * _unit_diagonal(moments) + (1 - keep) * np.eye(k)
            moved = np.abs(after - correlation).max() * np.sqrt(weights.sum())
            if moved < _SETTLED and self.shares @ np.abs(self.centres - before).mean(axis=1) < 0.01:
                return
            self.correlation = after
            # Updating every reading at once can swing to and fro, which damping ends.
            self._match(1.0 if sweep < 8 else 0.5)
        raise ConvergenceError("The correlations of the censored covariates do not settle.")

    def _match(self, step: float = 1.0) -> None:
        """Give each bound the reading that has its effect on that variable's law."""
        hidden = self.hidden
        centre, spread = self.centres[hidden], self.spreads[hidden]
        ends = (np.array([self.lower, self.upper]) - centre) / spread
        low, high = np.exp(NORMAL.logpdf(ends) - NORMAL.log_between(*ends))
        mean, finite = low - high, np.where(np.isfinite(ends), ends, 0)
        variance = np.clip(1 + finite[0] * low - finite[1] * high - mean**2, 1e-8, 1 - 1e-6)
        reading = centre + spread * mean / (1 - variance)
        noise = spread**2 * variance / (1 - variance)
        if step < 1:
            new, old = step / noise, (1 - step) / self.noises[hidden]
            reading, noise = (
                (new * reading + old * self.readings[hidden]) / (new + old),
                1 / (new + old),
            )
        self.readings[hidden], self.noises[hidden] = reading, noise

    def _start(self) -> Array:
        """The correlations of each variable's own conditional mean, less their attenuation."""
        means = self.readings / (1 + self.noises)
        moments = (means.T * self.shares) @ means
        kept = np.clip(np.diag(moments), 0.05, 1) ** 0.4
        guess = _unit_diagonal(moments + 1e-9 * np.eye(len(kept))) / kept / kept[:, None]
        np.fill_diagonal(guess, 1)
        values, vectors = np.linalg.eigh(guess)
        return _unit_diagonal((vectors * np.maximum(values, 0.05)) @ vectors.T)

    def _condition(self) -> None:
        """Each variable's law given the readings of the others."""
        diagonal = np.arange(len(self.correlation))
        covariances = np.tile(self.correlation, (len(self.noises), 1, 1))
        covariances[:, diagonal, diagonal] += self.noises
        self.inverses = np.linalg.inv(covariances)
        self.mean_scores = np.einsum("nij,nj->ni", self.inverses, self.readings)
        own = self.inverses[:, diagonal, diagonal]
        self.centres = self.readings - self.mean_scores / own
        self.spreads = np.sqrt(np.maximum(1 / own - self.noises, 1e-6))

    def _mean_inverse(self) -> Array:
        return np.tensordot(self.shares, self.inverses, 1)

    def cross_variance(self, slopes: Array) -> Array:
        """What the variables' covariances, given the bounds, add to the variance of a sum."""
        if slopes.shape[1] == 1:
            return np.zeros(len(slopes))
        scaled = slopes * self.noises
        own = np.einsum("nii->ni", self.inverses) * scaled**2
        return own.sum(axis=1) - np.einsum("ni,nij,nj->n", scaled, self.inverses, scaled)

    def through_means(self, on_centres: Array) -> Array:
        """Turn derivatives in `centres` into ones in each variable's mean, the readings fixed."""
        scaled = on_centres / np.einsum("nii->ni", self.inverses)
        return np.einsum("ni,nij->nj", scaled, self.inverses)

    def carried(self, on_means: Array, loads: Array) -> Array:
        """Each row's influence, through the correlations, on sums with these `loads` of the rows.

        `on_means` is from `through_means`. The information is that of the mean reading.
        """
        n, k = on_means.shape
        if k == 1:
            return np.zeros(loads.shape)
        products = (on_means[:, :, None] * self.mean_scores[:, None]).reshape(n, -1)
        slopes = (loads.T @ products).reshape(-1, k, k)
        slopes = (slopes + slopes.transpose(0, 2, 1)) / 2
        # A correlation is a covariance over two standard deviations.
        slopes -= (slopes * self.correlation).sum(axis=2)[:, :, None] * np.eye(k)
        bread = np.linalg.inv(self._mean_inverse())
        scores = (self.mean_scores[:, :, None] * self.mean_scores[:, None] - self.inverses).reshape(
            n, -1
        )
        return (scores @ (bread @ slopes @ bread).reshape(-1, k * k).T) * self.shares[:, None]


def _unit_diagonal(matrix: Array) -> Array:
    roots = np.sqrt(np.diag(matrix))
    return matrix / roots / roots[:, None]
