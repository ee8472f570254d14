"""Covariances from influence functions, for independent rows, clusters and surveys."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from censreg.errors import DataError, listing
from censreg.typing import Array


def group_sums(values: Array, codes: Array, size: int = 0) -> Array:
    """Sum the rows of a matrix within groups numbered from zero."""
    return np.column_stack([np.bincount(codes, column, size) for column in values.T])


def group_means(values: Array, codes: Array) -> Array:
    """The mean of each column within each group; zero in a group with no rows."""
    return group_sums(values, codes) / np.maximum(np.bincount(codes), 1)[:, None]


@dataclass(frozen=True, eq=False)
class Sampling:
    """How rows were sampled: `units` has each row's cluster, `strata` each cluster's stratum.

    The last clusters may hold no row. They lie outside a domain, and count for its variance.
    """

    units: Array | None = None
    strata: Array | None = None

    @classmethod
    def of(
        cls,
        groups: Array | None,
        strata: Array | None = None,
        used: Array | None = None,
        names: Sequence[Any] = (),
    ) -> Sampling:
        """From each row's codes; surveys number their clusters afresh within each stratum.

        `used` lists the rows of a domain, and `names` the strata.
        """
        if strata is None:
            if groups is None:
                return cls()
            strata = np.zeros(len(groups), int)
        groups = np.arange(len(strata)) if groups is None else groups
        used = np.arange(len(strata)) if used is None else used
        pairs = strata.astype(np.int64) * (groups.max() + 1) + groups
        _, first, units = np.unique(pairs, return_index=True, return_inverse=True)
        held = np.bincount(units[used], minlength=len(first)) > 0
        # A stratum that the domain misses adds nothing, whatever its clusters.
        reached = np.isin(strata[first], strata[used])
        order = np.append(np.flatnonzero(held), np.flatnonzero(reached & ~held))
        codes, unit_strata = np.unique(strata[first[order]], return_inverse=True)
        if len(lonely := codes[np.bincount(unit_strata) < 2]):
            raise DataError(
                f"A stratum with a single cluster has no variance to estimate, and that is so of "
                f"{listing(names[code] for code in lonely)}. Merge each with a neighbour. To study "
                "some of a survey's rows, give all of them, and choose with subset=."
                if len(names)
                else "The sample is a single cluster, with no variance to estimate. Check groups."
            )
        return cls((np.cumsum(held) - 1)[units[used]], unit_strata)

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
        totals = np.pad(totals, [(0, len(self.strata) - len(totals)), (0, 0)])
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
