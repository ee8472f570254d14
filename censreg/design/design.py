"""The arrays that every method works from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from censreg.design.varying import VaryingColumns
from censreg.numerics.scaling import Scaling, independent_columns
from censreg.reading.censored import Censored
from censreg.typing import Array, Value

#: A stratum with fewer rows is a matched set: too small to have parameters of its own.
SMALL_STRATUM = 20


def take_rows(matrix: Array, rows: Array) -> Array:
    """Rows of a matrix that is stored by column, stored the same way."""
    return matrix.T.take(rows, axis=1).T


@dataclass(frozen=True, eq=False)
class Covariates:
    """A standardised design, the intercept first, for the law of X or of its censoring."""

    matrix: Array
    scaling: Scaling
    #: Whether some column is a function of the outcome.
    holds_outcome: bool = False

    @classmethod
    def of(cls, matrix: Array, names: Sequence[str], weights: Array | None = None) -> Covariates:
        """Standardise raw columns, and put an intercept before them."""
        full = np.ones((len(matrix), len(names) + 1), order="F")
        full[:, 1:] = matrix
        scaling = Scaling.of(full, ("Intercept", *names), weights)
        return cls(scaling.apply(full), scaling)

    @property
    def listed(self) -> str:
        """The columns' names, for a summary."""
        return ", ".join(self.scaling.names[1:]) or "no other covariate"

    def take(self, rows: Array) -> Covariates:
        """The same columns on some of the rows."""
        return replace(self, matrix=take_rows(self.matrix, rows))

    def joined(self, other: Covariates) -> Covariates:
        """These columns, then the other's without its intercept."""
        scaling = Scaling(
            (*self.scaling.names, *other.scaling.names[1:]),
            np.append(self.scaling.center, other.scaling.center[1:]),
            np.append(self.scaling.spread, other.scaling.spread[1:]),
            0,
        )
        return replace(
            self, matrix=np.vstack([self.matrix.T, other.matrix.T[1:]]).T, scaling=scaling
        )

    def extended(self, raw: Array, names: Sequence[str]) -> Covariates:
        """These columns, and any of the raw ones that they do not already explain."""
        whole = self.joined(Covariates.of(raw, names))
        return whole.select(np.flatnonzero(independent_columns(whole.matrix)))

    def select(self, columns: Array) -> Covariates:
        """Some of the columns."""
        return replace(self, matrix=self.matrix[:, columns], scaling=self.scaling.select(columns))


@dataclass(frozen=True, eq=False)
class Design:
    """A formula evaluated on data. Every array has one entry per usable row."""

    #: The outcome, with rows along its last axis; None in data given for prediction.
    y: Any
    #: Standardised columns, with each censored value at its recorded one unless they are known.
    exog: Array
    scaling: Scaling
    x: tuple[Censored, ...]
    varying: VaryingColumns
    #: Covariates of the law of X under "x", and of the censoring time under "c".
    covariates: dict[str, Covariates]
    weights: Array
    labels: pd.Index
    #: Each row's position in the caller's data.
    kept: Array
    #: Optional columns, by option: "offset", "groups" (numbered from zero) and the like.
    extras: dict[str, Array] = field(default_factory=dict)
    #: What the caller's sampling weights were divided by; None if there are none.
    weight_unit: float | None = None
    #: Whether every censored value belongs to a subject, and is repeated on its rows.
    per_subject: bool = False

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def weighted(self) -> bool:
        """Whether the caller gave sampling weights."""
        return self.weight_unit is not None

    @property
    def offset(self) -> Array:
        """What is added to each row's linear predictor; zero if nothing is."""
        return self.extras.get("offset", np.broadcast_to(0.0, len(self)))

    def shifted(self, by: Value) -> Design:
        """The design with more added to its offset."""
        return replace(self, extras=self.extras | {"offset": self.offset + by})

    @property
    def groups(self) -> Array | None:
        """Each row's subject."""
        return self.extras.get("groups")

    @cached_property
    def exact(self) -> Array:
        """Rows that are exact in every censored covariate."""
        return np.logical_and.reduce([np.ones(len(self), bool), *(x.exact for x in self.x)])

    @cached_property
    def complete(self) -> Array:
        """Rows whose columns are known: exact, or the same wherever X lies within its bounds."""
        return self.exact | self.extras.get("known", False)

    @cached_property
    def closed(self) -> Array:
        """Rows whose every censored value is exact, or bounded on both sides."""
        return ~np.logical_or.reduce(
            [np.zeros(len(self), bool), *(x.left | x.right for x in self.x)]
        )

    @property
    def outcome_counts(self) -> Value:
        """Whether each row's outcome enters a likelihood; its bounds always do."""
        return self.extras.get("outcome_counts", 1.0)

    @cached_property
    def law_weights(self) -> Array:
        """Weights under which a value repeated on a subject's rows counts once."""
        if not self.per_subject or self.groups is None:
            return self.weights
        return self.weights / np.bincount(self.groups)[self.groups]

    def needs_positive(self) -> list[bool]:
        """For each censored covariate, whether the formula is undefined where it is negative."""
        recorded = [np.where(x.recorded[:1] == 0, x.size, x.recorded[:1]) for x in self.x]
        plain = self.varying.plain
        return [not plain and self.varying.needs_positive(j, recorded) for j in range(len(self.x))]

    def take(self, rows: Array) -> Design:
        """The design on some of its rows, with knots and scaling unchanged."""
        taken = {value: value.take(rows) for value in set(self.covariates.values())}
        return replace(
            self,
            y=None if self.y is None else self.y[..., rows],
            exog=take_rows(self.exog, rows),
            x=tuple(x.take(rows) for x in self.x),
            varying=self.varying.take(rows),
            covariates={key: taken[value] for key, value in self.covariates.items()},
            weights=self.weights[rows],
            labels=self.labels[rows],
            kept=self.kept[rows],
            extras={key: value[..., rows] for key, value in self.extras.items()},
        )

    def widened(self, columns: Array, names: Sequence[str]) -> Design:
        """The design with further columns, which are taken as they are."""
        exog = np.vstack([self.exog.T, columns.T]).T
        return replace(self, exog=exog, scaling=self.scaling.with_columns(names))

    def reweighted(self, factors: Array) -> Design:
        """The design with its weights multiplied, and without the rows that get none."""
        return replace(self, weights=self.weights * factors).take(np.flatnonzero(factors))

    def filled(self, values: Sequence[Array]) -> Design:
        """The design as if each censored covariate were exactly `values`."""
        exog = self.exog.copy(order="F")
        if self.x:
            at = self.varying.at(np.arange(len(self)), [v[None] for v in values], strict=False)
            for j, column in zip(self.varying.positions, at):
                exog[:, j] = column[0]
        x = tuple(replace(old, lower=new, upper=new) for old, new in zip(self.x, values))
        return replace(self, exog=exog, x=x)
