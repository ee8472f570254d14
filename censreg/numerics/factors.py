"""One density of a joint likelihood, tied to its parameters and evaluated at nodes.

A factor's score is a short list of *features*, arrays over the nodes, each of which
multiplies some columns that do not vary over nodes. That keeps the cost of a pass
at O(nK + np^2).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from censreg.numerics.derivatives import Density
from censreg.numerics.distributions import capped_exp
from censreg.typing import Array, Value


@dataclass
class Nodes:
    """Values of the censored covariates, on each one's natural scale.

    Arrays have shape (nodes, columns), and `rows` is the row that each column belongs to.
    """

    rows: Array
    natural: Sequence[Array] = ()
    positive: Sequence[bool] = ()
    _memory: dict[int, tuple[object, Any]] = field(default_factory=dict, repr=False)

    def remember(self, owner: object, compute: Callable[[], Any]) -> Any:
        """Compute something about these nodes once; `owner` names it."""
        if id(owner) not in self._memory:
            # Holding the owner keeps its id from being used again.
            self._memory[id(owner)] = (owner, compute())
        return self._memory[id(owner)][1]

    @cached_property
    def x(self) -> list[Array]:
        """The same values on the scale of the data."""
        return [
            capped_exp(t, 200.0) if positive else t
            for t, positive in zip(self.natural, self.positive)
        ]


@dataclass(frozen=True, eq=False)
class Slot:
    """The parameters whose score is one feature, times `design` (parameters, rows) if given."""

    positions: Array
    design: Array | None = None


@dataclass
class Scores:
    """A factor's features, and weighted sums of their derivatives over each column's nodes."""

    features: Sequence[Value] | Array
    curvature: dict[tuple[int, int], Array]
    #: More curvature, shaped (features, features, columns); only the upper triangle is read.
    dense: Array | None = None
    #: And more: weights over the nodes, each with features whose outer product they sum.
    outer: list[tuple[Array, Array]] = field(default_factory=list)


class Factor(Protocol):
    """A term of the complete-data log-likelihood."""

    slots: list[Slot]

    def log_density(self, params: Array, nodes: Nodes) -> Array: ...

    def scores(self, params: Array, nodes: Nodes, weights: Array) -> Scores: ...


@dataclass
class Expansion:
    """A predictor's value, its derivative for each slot (None is 1), and any second ones."""

    value: Value
    first: Sequence[Value | None]
    second: dict[tuple[int, int], Value] | None = None


class Predictor(Protocol):
    """One argument of a density, as a function of the parameters."""

    slots: list[Slot]

    def value(self, params: Array, nodes: Nodes) -> Value: ...

    def expand(self, params: Array, nodes: Nodes) -> Expansion: ...


class Constant:
    """A parameter that is the same in every row."""

    def __init__(self, position: int) -> None:
        self.position, self.slots = position, [Slot(np.array([position]))]

    def value(self, params: Array, nodes: Nodes) -> Value:
        return params[self.position]

    def expand(self, params: Array, nodes: Nodes) -> Expansion:
        return Expansion(params[self.position], [None])


class Linear:
    """A linear index: fixed columns, columns that vary over nodes, and an offset."""

    def __init__(
        self,
        fixed: Array,
        positions: Array,
        offset: Array | None = None,
        varying: Callable[[Nodes], Sequence[Array]] | None = None,
        varying_positions: Sequence[int] | Array = (),
    ) -> None:
        self.fixed = Slot(positions, np.ascontiguousarray(fixed.T))
        self.offset, self.varying, self.varying_positions = offset, varying, varying_positions
        self.slots = [self.fixed, *(Slot(np.array([j])) for j in varying_positions)]

    def value(self, params: Array, nodes: Nodes) -> Value:
        return self.expand(params, nodes).value

    def expand(self, params: Array, nodes: Nodes) -> Expansion:
        design, varying = self.fixed.design, self.varying
        assert design is not None
        fixed, columns = nodes.remember(
            self,
            lambda: (
                design.take(nodes.rows, axis=1, mode="clip"),
                varying(nodes) if varying else [],
            ),
        )
        index = params[self.fixed.positions] @ fixed
        if self.offset is not None:
            index += self.offset[nodes.rows]
        for position, column in zip(self.varying_positions, columns):
            term = column * params[position]
            term += index
            index = term
        return Expansion(index, [None, *columns])


@dataclass(frozen=True, eq=False)
class Columns:
    """A design whose last columns may be functions of the nodes."""

    matrix: Array
    varying: Sequence[Callable[[Nodes], Array]] = ()

    def linear(self, start: int, columns: slice = slice(None)) -> Linear:
        """An index in some of the columns, with coefficients from position `start`."""
        chosen, fixed = (
            np.arange(self.matrix.shape[1])[columns],
            self.matrix.shape[1] - len(self.varying),
        )
        positions, functions = (
            start + np.arange(len(chosen)),
            [self.varying[j - fixed] for j in chosen if j >= fixed],
        )
        return Linear(
            self.matrix[:, chosen[chosen < fixed]],
            positions[chosen < fixed],
            varying=lambda nodes: [function(nodes) for function in functions],
            varying_positions=positions[chosen >= fixed],
        )


class IndexedFactor:
    """A density of `response(nodes)`, with one predictor for each of its parameters."""

    def __init__(
        self, density: Density, response: Callable[[Nodes], Value], predictors: Sequence[Predictor]
    ) -> None:
        self.density, self.response, self.predictors = density, response, predictors
        self.slots = [slot for predictor in predictors for slot in predictor.slots]

    def parameters(self, params: Array, nodes: Nodes) -> list[Value]:
        """The density's parameters at the nodes."""
        return [predictor.value(params, nodes) for predictor in self.predictors]

    def log_density(self, params: Array, nodes: Nodes) -> Array:
        return self.density.log_density(self.response(nodes), self.parameters(params, nodes))

    def scores(self, params: Array, nodes: Nodes, weights: Array) -> Scores:
        expansions = [predictor.expand(params, nodes) for predictor in self.predictors]
        found = self.density.derivatives(self.response(nodes), [e.value for e in expansions])
        starts = np.cumsum([0, *(len(e.first) for e in expansions)]).tolist()

        plain = all(factor is None for e in expansions for factor in e.first)

        def spread(slopes: Sequence[Value] | Array) -> Sequence[Value] | Array:
            """Derivatives in the density's parameters, as derivatives for each slot."""
            if plain:
                return slopes
            return [
                slope if factor is None else slope * factor
                for slope, expansion in zip(slopes, expansions)
                for factor in expansion.first
            ]

        outer = [(weights * c, stacked(spread(v), weights.shape)) for c, v in found.outer]
        if len(expansions[0].first) > 4 and (0, 0) in found.second:
            # Many varying columns have too many pairs to take one at a time.
            own = stacked([1.0 if f is None else f for f in expansions[0].first], weights.shape)
            outer.append((np.where(weights != 0, weights * found.second.pop((0, 0)), 0), own))
        mass, curvature = weights.sum(axis=0), {}
        for (i, j), bend in found.second.items():
            for a, left in enumerate(expansions[i].first, starts[i]):
                for b, right in enumerate(expansions[j].first, starts[j]):
                    if a <= b:
                        curvature[a, b] = weighted_sum(weights, mass, bend, left, right)
        for slope, expansion, start in zip(found.first, expansions, starts):
            for (a, b), bend in (expansion.second or {}).items():
                key = (start + a, start + b)
                curvature[key] = curvature.get(key, 0) + weighted_sum(weights, mass, slope, bend)
        return Scores(spread(found.first), curvature, outer=outer)


Warp = Callable[[Nodes], Nodes]


class Warped:
    """A factor that sees each node somewhere else."""

    def __init__(self, factor: Factor, warp: Warp) -> None:
        self.factor, self.warp, self.slots = factor, warp, factor.slots

    def log_density(self, params: Array, nodes: Nodes) -> Array:
        return self.factor.log_density(params, self.warp(nodes))

    def scores(self, params: Array, nodes: Nodes, weights: Array) -> Scores:
        return self.factor.scores(params, self.warp(nodes), weights)


def weighted_sum(weights: Array, mass: Array, *terms: Value | None) -> Array:
    """Sum a product over each column's nodes; `mass` is the sum of the weights."""
    flat, full = 1.0, None
    for term in terms:
        if getattr(term, "ndim", 0) == 2:
            full = term if full is None else full * term
        elif term is not None:
            flat = flat * term
    if full is None or len(weights) == 1:
        return mass * (flat if full is None else flat * full[0])
    total = np.einsum("kp,kp->p", weights, full)
    if not np.isfinite(total.sum()):
        total = np.einsum("kp,kp->p", weights, np.where(weights != 0, full, 0))
    return total * flat


def stacked(values: Sequence[Value] | Array, shape: tuple[int, ...]) -> Array:
    """Values that broadcast to `shape`, as one array."""
    if isinstance(values, np.ndarray) and values.shape[1:] == shape:
        return values
    whole = np.empty((len(values), *shape))
    for index, value in enumerate(values):
        whole[index] = value
    return whole


def second_moments(features: Array, weights: Array) -> Array:
    """Weighted sums over each column's nodes of products of features, upper triangle at least."""
    m, nodes, width = features.shape
    if nodes == 1:
        return (features * weights) * features[:, 0]
    if m > 8:
        # With many features, one small matrix product per column beats a loop over pairs.
        by_column = np.ascontiguousarray(features.transpose(2, 0, 1))
        return ((by_column * weights.T[:, None]) @ by_column.transpose(0, 2, 1)).transpose(1, 2, 0)
    moments = np.zeros((m, m, width))
    for a, feature in enumerate(features):
        np.einsum("kp,mkp->mp", feature * weights, features[a:], out=moments[a, a:])
    return moments
