"""A law's terms in a likelihood: densities, probabilities of bounds, and integrals."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from censreg.design.design import Design
from censreg.design.varying import is_linear
from censreg.laws.base import Law
from censreg.numerics.factors import Columns, Factor, IndexedFactor, Nodes
from censreg.numerics.kept_nodes import Carrier
from censreg.numerics.louis import Block, Piece, chunks, joint_log_density, point_block
from censreg.numerics.quadrature import CAREFUL, FINE, Accuracy, integrate
from censreg.reading.censored import Censored
from censreg.typing import Array, Value


class LawTerms:
    """A law on given rows, whose parameters begin at position `start`."""

    def __init__(
        self, law: Law, x: Censored, z: Array, start: int = 0, accuracy: Accuracy = FINE
    ) -> None:
        self.law, self.x = law, x
        self.accuracy = (law.accuracy or FINE) if accuracy is FINE else accuracy
        self.lower, self.upper = law.bounds(x)
        #: Values of t, one per row, at which something integrated with the law is not smooth.
        self.kinks: list[Array] = []
        #: Whether the columns last followed are linear in X itself.
        self.affine = True
        self.predictors = law.predictors(Columns(law.fenced(z)), start)
        self.factor = IndexedFactor(law, _natural, self.predictors)

    def follow(self, design: Design) -> bool:
        """Prepare to integrate a design's columns. Returns whether they are all linear in t."""
        self.kinks = [self.law.natural(x) for x in design.extras.get("kinks", ())]
        if design.varying.plain:
            return not self.law.positive
        typical = self.law.typical(self.x)
        low, high = typical.min(), typical.max()
        grid = np.linspace(2 * low - high - 1, 2 * high - low + 1, 9)
        rows = np.linspace(0, len(design) - 1, min(len(design), 200)).astype(int)
        nodes = self.nodes(rows, np.tile(grid[:, None], len(rows)))
        with np.errstate(all="ignore"):
            columns = np.array(design.varying.at(rows, nodes.x, strict=False))
            straight = [is_linear(columns, along[:, 0]) for along in (*nodes.natural, *nodes.x)]
        near = np.full(len(design), self.x.size * np.pi / 3)
        self.kinks += [self.law.natural(x) for x in design.varying.kinks(near)]
        self.affine = straight[1] and not self.kinks
        if not (any(straight) and not self.kinks) and self.law.accuracy is None:
            self.accuracy = CAREFUL
        return straight[0] and not self.kinks

    def nodes(self, rows: Array, points: Array) -> Nodes:
        """Points on the law's scale, as factors take them."""
        return Nodes(rows, [points], [self.law.positive])

    def parameters(self, params: Array, rows: Array) -> list[Value]:
        """The index in each of the rows, and the shapes."""
        return self.factor.parameters(params, Nodes(rows))

    def jacobian(self, weights: Array) -> Value:
        """What turns each exact row's density of log X into a density of X."""
        return -np.where(self.x.exact, self.lower, 0) * weights if self.law.positive else 0.0

    def exact_block(self, weights: Array, others: Sequence[Factor] = ()) -> Block:
        """The density, times any other factors, in the exact rows."""
        rows = np.flatnonzero(self.x.exact & (weights != 0))
        return point_block([*others, self.factor], rows, weights, [self.lower])

    def marginal_blocks(self, weights: Array) -> list[Block]:
        """The likelihood of the bounds alone, before any allowance for delayed entry."""
        censored = self.probability_blocks(self.lower, self.upper, weights * ~self.x.exact)
        return [self.exact_block(weights), *censored]

    def entry_blocks(self, weights: Array) -> list[Block]:
        """Division by the probability of reaching entry."""
        if self.x.entry is None:
            return []
        entry = self.law.natural(self.x.entry)
        return self.probability_blocks(entry, np.full(len(entry), np.inf), -weights)

    def probability_blocks(self, lower: Array, upper: Array, weights: Array) -> list[Block]:
        """The probability of each weighted row's interval, in closed form where there is one."""
        open_below, open_above = lower == -np.inf, upper == np.inf
        remaining = (weights != 0) & ~(open_below & open_above)
        if (interval := self.law.interval()) is not None:
            factor = IndexedFactor(interval, lambda nodes: nodes.natural, self.predictors)
            return [point_block([factor], np.flatnonzero(remaining), weights, [lower, upper])]
        blocks = []
        for above, one_sided, bound in ((True, open_above, lower), (False, open_below, upper)):
            tail, rows = self.law.tail(above), np.flatnonzero(remaining & one_sided)
            if tail is not None and len(rows):
                factor = IndexedFactor(tail, _natural, self.predictors)
                blocks.append(point_block([factor], rows, weights, [bound]))
                remaining = remaining & ~one_sided
        if remaining.any():
            rows = np.flatnonzero(remaining)
            blocks.append(
                Block(
                    [self.factor],
                    lambda params: self.pieces(params, rows, bounds=(lower, upper)),
                    weights,
                )
            )
        return blocks

    def pieces(
        self,
        params: Array,
        rows: Array,
        others: Sequence[Factor] = (),
        bounds: tuple[Array, Array] | None = None,
        tilt: Callable[[Nodes], Array] | None = None,
    ) -> Iterator[Piece]:
        """Adapted nodes for the law times `others`, and times exp(tilt), over the bounds."""
        if not len(rows):
            return
        lower, upper = (bound[rows] for bound in bounds or (self.lower, self.upper))
        parameters = self.parameters(params, rows)
        start, stop = self.law.span(lower, upper, parameters, self.accuracy.reach)
        breaks = [*self.law.breaks(parameters), *(kink[rows] for kink in self.kinks)]
        for part in chunks(
            len(rows), self.accuracy.nodes * (1 + len(breaks) // 2), [*others, self.factor]
        ):
            chunk = rows[part]

            def log_integrand(which: Array, points: Array, chunk: Array = chunk) -> Array:
                nodes = self.nodes(chunk[which], points)
                total = joint_log_density([*others, self.factor], params, nodes)
                return total if tilt is None else total + tilt(nodes)

            rule = integrate(
                log_integrand,
                lower[part],
                upper[part],
                (start[part], stop[part]),
                [point[part] for point in breaks],
                self.accuracy,
            )
            yield Piece(chunk, self.nodes(chunk[rule.rows], rule.points), rule)

    def carrier(self, centre: Array) -> Carrier | None:
        """What makes nodes that were laid at `centre` follow any unseen tail as it changes."""
        one = np.zeros(1, int)
        if not (before := self.law.horizons(self.parameters(centre, one))):
            return None

        def unscaled(t: Array) -> tuple[Array, Array]:
            logs = np.zeros(t.shape)
            for horizon in before:
                t, rates = horizon.moved(t)
                logs += np.log(rates)
            return t, logs

        def carry(nodes: Nodes, params: Array) -> tuple[Nodes, Array]:
            t, logs = nodes.remember(carry, lambda: unscaled(nodes.natural[0]))
            for horizon in self.law.horizons(self.parameters(params, one)):
                t = horizon.restored(t)
                logs = logs - np.log(horizon.moved(t)[1])
            return self.nodes(nodes.rows, t), logs

        return carry

    def natural_moments(self, params: Array) -> tuple[Array, Array]:
        """The mean and variance of t within each row's bounds, under the law alone."""
        mean, variance = self.lower.copy(), np.zeros(len(self.lower))
        with np.errstate(all="ignore"):
            for piece in self.pieces(params, np.flatnonzero(~self.x.exact)):
                rule = piece.rule
                mean[piece.rows] = rule.mean(rule.points)
                variance[piece.rows] = rule.mean((rule.points - mean[piece.nodes.rows]) ** 2)
        return mean, variance

    def quantiles(
        self, params: Array, shares: Array, others: Sequence[Factor] = (), rows: Array | None = None
    ) -> Array:
        """Quantiles of X under the law times `others`; the last axis of `shares` runs over rows."""
        values = np.broadcast_to(self.x.lower, shares.shape).copy()
        with np.errstate(all="ignore"):
            for piece in self.pieces(
                params, np.flatnonzero(~self.x.exact) if rows is None else rows, others
            ):
                points = piece.rule.quantiles(shares[..., piece.rows], self.accuracy)
                values[..., piece.rows] = self.nodes(piece.rows, points).x[0]
        return np.clip(values, self.x.lower, self.x.upper)


def _natural(nodes: Nodes) -> Array:
    return nodes.natural[0]
