"""The grids of X on which SPARCC's correction is tabulated.

The correction depends on a row only through a few indices. Rows that are alike in those
form a cell, which has one grid, laid for the row at its centre. With discrete covariates
each cell is exact.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from censreg.design.design import Design
from censreg.laws.censoring import CensoringModel
from censreg.laws.clock import Clock
from censreg.laws.terms import LawTerms
from censreg.numerics.cells import similar_rows
from censreg.numerics.factors import Nodes
from censreg.outcomes.base import Outcome
from censreg.typing import Array, Value

_FINE_POINTS = 300
_TAIL_STATES = 14
#: Values of X that are followed less often than this belong to the tail.
_LEAST_FOLLOWED = 0.001


class Grid:
    """Each cell's states, in the order of the `Clock`: `followed` of them, then the tail."""

    def __init__(
        self,
        outcome: Outcome,
        design: Design,
        terms: LawTerms,
        censoring: CensoringModel,
        params: Array,
    ) -> None:
        self.outcome, self.design, self.terms, self.censoring = outcome, design, terms, censoring
        self.clock, self.predictor = Clock.of(design.x[0], ""), outcome.predictor(design, True)
        k = outcome.size(design)
        self.shapes = slice(k - len(outcome.shape_names), k)
        levels = int(np.clip(np.log2(design.weights.sum() / 30), 3, 7))
        self.cell, self.anchors = similar_rows(self._indices(params), design.weights, levels)
        self.z = design.covariates["c"].matrix[self.anchors]
        self.precision = self._precision(params)
        edges = self._edges(params)
        self.followed = len(edges) - 1 - _TAIL_STATES
        self.log_widths = np.log(np.abs(np.diff(edges, axis=0)) + 1e-300).T
        self.nodes = terms.nodes(self.anchors, (edges[1:] + edges[:-1]) / 2)
        #: The states and their edges on the clock, shaped (cells, states).
        self.times, self.edges = self._times(self.nodes.natural[0]).T, self._times(edges).T

    def _times(self, points: Array) -> Array:
        return self.clock.time_at(self.terms.nodes(self.anchors, points).x[0], self.anchors)

    def _indices(self, params: Array) -> Array:
        """Whatever a row's correction depends on, shaped (indices, rows)."""
        design, rows = self.design, np.arange(len(self.design))
        middle = np.full(len(rows), self.clock.time[design.exact].max() / 2)
        middle += self.clock.time[design.exact].min() / 2
        x = self.clock.value_at(middle)
        expansion = self.predictor.expand(params, Nodes(rows, [x[None]], [False]))
        indices = [
            *self.terms.parameters(params, rows),
            self.censoring.log_survival(middle, design.covariates["c"].matrix),
            0.0 if self.outcome.quadratic else expansion.value,
            *expansion.first[1:],
            self.outcome.observed(design.y)[1],
            x,
        ]
        return np.vstack([index.ravel() for index in map(np.asarray, indices) if index.size > 1])

    def _precision(self, params: Array) -> float:
        """One over the distance that the linear predictor must move to change the outcome."""
        design, rows = self.design, np.flatnonzero(self.design.exact)
        eta = self.outcome.predictor(design, False).value(params, Nodes(rows))
        found = self.outcome.derivatives(design.y[..., rows], [eta, *params[self.shapes]])
        return float(np.sqrt(np.average(found.first[0] ** 2, weights=design.weights[rows])))

    def _edges(self, params: Array) -> Array:
        """The edges of the states on the law's scale, shaped (edges, cells)."""
        terms, anchors, law, clock = self.terms, self.anchors, self.terms.law, self.clock
        entry, far = self.design.x[0].entry, np.full(len(anchors), np.inf)
        floor = -far if entry is None else law.natural(entry[anchors])
        parameters = terms.parameters(params, anchors)

        def natural(time: Value) -> Array:
            return law.natural(clock.value_at(time + np.zeros(len(anchors)), anchors))

        candidates = np.unique(clock.time)
        candidates = candidates[np.linspace(0, len(candidates) - 1, 200).astype(int)]
        still = self.censoring.log_survival(np.tile(candidates[:, None], len(anchors)), self.z)
        last = natural(candidates[np.maximum((still > np.log(_LEAST_FOLLOWED)).sum(axis=0) - 1, 1)])
        # The states must reach wherever X really lies, even if the working law denies it.
        body, first = law.span(floor, far, parameters, 8.0), natural(clock.time.min())
        if clock.sign > 0:
            first = np.minimum(body[0], np.where(np.isfinite(first), first, last - 1))
            beyond = law.span(last, far, parameters, 7.0)[1]
        else:
            first, beyond = np.maximum(body[1], first), law.span(-far, last, parameters, 7.0)[0]
        head = self._spaced(params, np.maximum(first, floor), last, None)
        return np.vstack([head, self._spaced(params, last, beyond, _TAIL_STATES)[1:]])

    def _spaced(self, params: Array, start: Array, stop: Array, count: int | None) -> Array:
        """Edges crowd where the law has mass, and where the outcome's density moves quickly."""
        fine = self.terms.nodes(self.anchors, np.linspace(start, stop, _FINE_POINTS))
        logs = self.terms.factor.log_density(params, fine).T
        moves = np.abs(np.gradient(self.predictor.value(params, fine).T, axis=1)) * self.precision
        moves *= np.exp((logs - logs.max(axis=1, keepdims=True)) / 4)
        count = count or int(np.clip(6 * moves.sum(axis=1).max(), 36, 120))
        density = special.softmax(logs / 2, axis=1) + 0.4 / _FINE_POINTS
        progress = np.cumsum(density + moves / np.maximum(moves.sum(axis=1), 6)[:, None], axis=1)
        progress = (progress - progress[:, :1]) / (progress[:, -1:] - progress[:, :1])
        cells = 2 * np.arange(len(self.anchors))[:, None]
        wanted = cells + np.linspace(0, 1, count + 1)
        return np.interp(wanted, (cells + progress).ravel(), fine.natural[0].T.ravel()).T

    def masses(self, params: Array) -> Array:
        """The working law's probability of each state, kept clear of zero."""
        logs = self.terms.factor.log_density(params, self.nodes).T + self.log_widths
        return special.softmax(logs, axis=1) + 1e-12
