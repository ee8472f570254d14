"""Covariances from influence functions, for independent rows, clusters and surveys."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from censreg.errors import DataError
from censreg.typing import Array


def group_sums(values: Array, codes: Array, size: int = 0) -> Array:
    """Sum the rows of a matrix within groups numbered from zero."""
    return np.column_stack([np.bincount(codes, column, size) for column in values.T])


def group_means(values: Array, codes: Array) -> Array:
    """The mean of each column within each group; zero in a group with no rows."""
    return group_sums(values, codes) / np.maximum(np.bincount(codes), 1)[:, None]


@dataclass(frozen=True, eq=False)
class Sampling:
    """How rows were sampled: `units` has each row's cluster, `strata` each cluster's stratum."""

    units: Array | None = None
    strata: Array | None = None

    @classmethod
    def of(cls, groups: Array | None, strata: Array | None = None) -> Sampling:
        """From each row's codes; surveys number their clusters afresh within each stratum."""
        if strata is None:
            if groups is None:
                return cls()
            strata = np.zeros(len(groups), int)
        groups = np.arange(len(strata)) if groups is None else groups
        pairs = strata.astype(np.int64) * (groups.max() + 1) + groups
        _, first, units = np.unique(pairs, return_index=True, return_inverse=True)
        unit_strata = np.unique(strata[first], return_inverse=True)[1]
        if np.bincount(unit_strata).min() < 2:
            raise DataError(
                "A stratum (or the whole sample) has a single cluster, so its variance cannot be "
                "estimated. Merge that stratum with a neighbour, or check groups."
            )
        return cls(units, unit_strata)

    @property
    def df(self) -> float:
        """Degrees of freedom of the covariance: clusters less strata."""
        return np.inf if self.strata is None else float(len(self.strata) - self.strata.max() - 1)

    def contributions(self, influence: Array) -> Array:
        """One row for each independent unit, such that their cross-product is the covariance."""
        return self.centred(influence if self.units is None else group_sums(influence, self.units))

    def centred(self, totals: Array) -> Array:
        """`contributions`, from the influence of each unit."""
        if self.strata is None:
            return totals
        sizes = np.bincount(self.strata)[:, None]
        centred = totals - (group_sums(totals, self.strata) / sizes)[self.strata]
        return centred * np.sqrt(sizes / (sizes - 1))[self.strata]

    def covariance(self, influence: Array) -> Array:
        """Covariance of an estimate whose error is the sum of the rows of `influence`."""
        parts = self.contributions(influence)
        return parts.T @ parts

    def resample(self, n: int, rng: np.random.Generator) -> Array:
        """How many times each row counts in one bootstrap sample."""
        if self.units is None or self.strata is None:
            return np.bincount(rng.integers(n, size=n), minlength=n).astype(float)
        # Rao and Wu draw one cluster fewer than a stratum holds, which keeps the
        # variance right when strata hold only two.
        sizes = np.bincount(self.strata)
        drawn_from = np.repeat(np.arange(len(sizes)), sizes - 1)
        picks = (np.cumsum(sizes) - sizes)[drawn_from] + rng.integers(sizes[drawn_from])
        chosen = np.argsort(self.strata, kind="stable")[picks]
        counts = np.bincount(chosen, minlength=len(self.strata))
        return (counts * (sizes / (sizes - 1))[self.strata])[self.units]


def nearest_zero(first: Array, last: Array, covariance: Array) -> Array:
    """The point between two values of a statistic whose Wald statistic is least."""
    step = last - first
    if not step.any():
        return first
    pulled = np.linalg.pinv(covariance, 1e-12, True) @ step
    return first + np.clip(-(first @ pulled) / max(step @ pulled, 1e-300), 0, 1) * step


def wald(effect: Array, covariance: Array) -> tuple[float, int]:
    """The Wald statistic and its degrees of freedom, ignoring directions with no variance."""
    scale = np.sqrt(np.diag(covariance))
    scale[scale == 0] = 1.0
    values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    keep = values > 1e-10
    return float(np.sum((vectors.T @ (effect / scale))[keep] ** 2 / values[keep])), int(keep.sum())
