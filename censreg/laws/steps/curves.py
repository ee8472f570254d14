"""Laws that give each row a survival curve, and continue it with a tail."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from censreg.design.design import Covariates, Design
from censreg.laws.fitted import Expectation, Functions
from censreg.laws.regularisation import LOG_HAZARD_SD, Regularisation
from censreg.laws.steps.cox import StepLaw
from censreg.laws.steps.tails import Tail, TimeScale
from censreg.numerics.factors import Nodes
from censreg.numerics.louis import chunks
from censreg.reading.censored import Censored
from censreg.typing import Array

#: Curves are held on at most this many times, so that no array is rows by rows.
MAX_TIMES = 400


class MeanLaw(ABC):
    """What a conditional mean needs of a law that has no density."""

    name: str
    description: str
    table = pd.DataFrame()
    influence = None

    @abstractmethod
    def mean(self, x: Censored, z: Array) -> Array:
        """E[X | bounds, z]."""

    @abstractmethod
    def mass_beyond(self, x: Censored, z: Array, weights: Array) -> float:
        """The share of the law past the last value seen."""

    def means(self, x: Sequence[Censored], z: Array) -> list[Array]:
        """`mean`, in the form that a law of several covariates shares."""
        return [self.mean(x[0], z)]

    def average(
        self, design: Design, functions: Functions, count: int, gradients: bool = False
    ) -> Expectation:
        """Functions of X in each censored row; a law that has only a mean evaluates them there."""
        filled = self.mean(design.x[0], design.covariates["x"].matrix)
        values = np.array(functions(Nodes(np.arange(len(design)), [filled[None]], [False])))
        return Expectation(values[:, 0], [])


class CurveLaw(MeanLaw):
    """Atoms at `times`, then a tail. Subclasses say how the hazard depends on Z."""

    times: Array

    def __init__(
        self, x: Censored, covariates: Covariates, weights: Array, tail: str | None
    ) -> None:
        self.axis, tail = TimeScale.of(x, self.name), tail or "weibull"
        sets = self.axis.risk_sets(x, weights)
        self.sets, self.entry = sets, None if x.entry is None else self.axis.time(x.entry)
        self.regularisation = Regularisation.of(x, covariates.matrix, weights)
        covariates = replace(covariates, matrix=self.regularisation.fenced(covariates.matrix))
        self.fit(covariates)
        hazard = self.final_hazard(covariates.matrix)
        self.tail = Tail(tail, self.end, sets, self.entry, hazard)
        self.description = f"{self.name}, with the {tail!r} tail"

    @property
    def end(self) -> float:
        """Where the tail begins."""
        return float(self.times[-1])

    def cox(self, covariates: Covariates) -> StepLaw:
        """Cox's model, with the effects that few rows inform shrunk."""
        shrinkage = self.regularisation.precision[1:] / LOG_HAZARD_SD**2
        return StepLaw(self.sets, covariates, shrinkage=shrinkage)

    @abstractmethod
    def fit(self, covariates: Covariates) -> None:
        """Set `times`, and whatever `hazards` needs."""

    @abstractmethod
    def hazards(self, z: Array) -> Array:
        """Each row's cumulative hazard just after each time, shaped (times, rows)."""

    def final_hazard(self, z: Array) -> Array:
        """Each row's cumulative hazard where the tail begins."""
        last = [self.hazards(z[part])[-1] for part in chunks(len(z), len(self.times) // 20)]
        return np.clip(np.concatenate(last), 1e-6, 25)

    def mass_beyond(self, x: Censored, z: Array, weights: Array) -> float:
        return float(np.average(np.exp(-self.final_hazard(z)), weights=weights))

    def _atoms(self, x: Censored, z: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Rows, values of X and weights, for a chunk of the censored rows at a time."""
        censored, bounds = np.flatnonzero(~x.exact), self.axis.bounds(x)
        for part in chunks(len(censored), len(self.times) // 4):
            rows = censored[part]
            lower, upper, hazards = (
                bounds[0][rows],
                bounds[1][rows],
                self.hazards(self.regularisation.fenced(z[rows])),
            )
            final, times = np.clip(hazards[-1], 1e-6, 25), self.times[:, None]
            passed = np.where(times <= lower, hazards, 0).max(axis=0)
            survival = np.exp(np.minimum(passed - hazards, 0))
            mass = -np.diff(survival, axis=0, prepend=1) * (times <= upper)
            start = np.maximum(lower, self.end)
            stop = np.maximum(upper, start * (1 + 1e-9))
            points, shares = self.tail.nodes(start, stop, final)
            within = -np.expm1(
                self.tail.log_survival(stop, final) - self.tail.log_survival(start, final)
            )
            weights = np.vstack([mass, shares * (survival[-1] * within * (upper > self.end))])
            points = np.vstack([np.broadcast_to(times, mass.shape), points])
            # An interval that holds no atom gets its middle.
            empty = ~(weights.sum(axis=0) > 1e-300)
            points[:, empty], weights[:, empty] = self.axis.time(x.recorded[rows[empty]]), 1.0
            values = self.axis.value(np.clip(points, lower, upper))
            yield rows, values, weights / weights.sum(axis=0)

    def mean(self, x: Censored, z: Array) -> Array:
        means = x.lower.copy()
        for rows, values, weights in self._atoms(x, z):
            means[rows] = np.einsum("kp,kp->p", values, weights)
        return np.clip(means, x.lower, x.upper)

    def average(
        self, design: Design, functions: Functions, count: int, gradients: bool = False
    ) -> Expectation:
        found = Expectation.blank(count, len(design), None)
        for rows, values, weights in self._atoms(design.x[0], design.covariates["x"].matrix):
            with np.errstate(all="ignore"):
                at_nodes = np.where(weights > 0, functions(Nodes(rows, [values], [False])), 0)
            found.values[:, rows] = np.einsum("qkp,kp->qp", at_nodes, weights)
        return found


def thinned(times: Array, jumps: Array, most: int = MAX_TIMES) -> tuple[Array, Array]:
    """The last step of each of up to `most` bins, and the mean time of each bin's hazard."""
    ends = np.unique(np.ceil(np.linspace(1, 0, most + 1)[:-1] ** 0.7 * len(times)).astype(int)) - 1
    ends = np.arange(len(times)) if len(times) <= most else ends
    starts = np.append(0, ends[:-1] + 1)
    means = np.add.reduceat(times * jumps, starts) / np.add.reduceat(jumps, starts)
    return ends, np.append(means[:-1], times[-1])
