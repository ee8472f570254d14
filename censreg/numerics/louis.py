"""A log-likelihood that integrates over nodes, with its score and information.

The score is the mean of the complete-data score under each row's weights. The
Hessian is the mean complete-data Hessian plus the variance of that score (Louis,
1982). An exact row is the case of one node.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from censreg.numerics.factors import Factor, Nodes, Slot
from censreg.numerics.quadrature import Rule
from censreg.typing import Array, Value

#: Nodes in one chunk, so that its arrays stay in the processor's cache.
CHUNK_NODES = 56_000


@dataclass
class Piece:
    """A chunk of rows with their nodes and weights."""

    rows: Array
    nodes: Nodes
    rule: Rule


@dataclass
class Block:
    """Rows that are integrated in the same way. `weights` has an entry for every row."""

    factors: Sequence[Factor]
    pieces: Callable[[Array], Iterable[Piece]]
    weights: Array


def chunks(n: int, nodes: int) -> Iterator[slice]:
    """Split rows, each with so many nodes, into nearly equal chunks that fit the cache."""
    count = max(1, round(n * nodes / CHUNK_NODES))
    size = max(1, -(-n // count))
    return (slice(start, start + size) for start in range(0, n, size))


def joint_log_density(factors: Sequence[Factor], params: Array, nodes: Nodes) -> Array:
    """The complete-data log-likelihood at the nodes."""
    total = factors[0].log_density(params, nodes)
    for factor in factors[1:]:
        total = total + factor.log_density(params, nodes)
    return total


def point_block(
    factors: Sequence[Factor], rows: Array, weights: Array, natural: Sequence[Array] = ()
) -> Block:
    """Rows that need no integral; `natural` holds each covariate's value in every row."""
    parts = [rows[part] for part in chunks(len(rows), 5)]
    prepared = [Nodes(part, [t[part][None] for t in natural]) for part in parts]

    def pieces(params: Array) -> Iterator[Piece]:
        for nodes in prepared:
            n = len(nodes.rows)
            value = joint_log_density(factors, params, nodes).reshape(n)
            yield Piece(nodes.rows, nodes, Rule(np.arange(n), np.empty(0), np.ones((1, n)), value))

    return Block(factors, pieces, weights)


@dataclass
class Evaluation:
    """The weighted log-likelihood and its derivatives at one point."""

    value: float
    gradient: Array
    hessian: Array
    n: int
    #: For each chunk: its rows, its slots and its weighted mean features.
    records: list[tuple[Array, list[Slot], Array]] = field(default_factory=list)

    def scores(self, projection: Array | None = None) -> Array:
        """Each row's weighted score, times `projection` to spare forming every column."""
        projection = np.eye(len(self.gradient)) if projection is None else projection
        total = np.zeros((projection.shape[1], self.n))
        for rows, slots, means in self.records:
            positions, owner, columns = expand_slots(slots, rows)
            for target, values in zip(total, projection[positions].T @ (columns * means[owner])):
                target[rows] += values
        return total.T


class Likelihood:
    """A sum over blocks of rows."""

    def __init__(self, blocks: Sequence[Block], size: int, n: int, constant: Value = 0.0) -> None:
        self.blocks, self.size, self.n = blocks, size, n
        #: Each row's weighted terms that hold no parameter.
        self.constant = constant

    def by_row(self, params: Array) -> Array:
        """Each row's weighted log-likelihood."""
        values = np.zeros(self.n) + self.constant
        with np.errstate(all="ignore"):
            for block in self.blocks:
                for piece in block.pieces(params):
                    values[piece.rows] += block.weights[piece.rows] * piece.rule.log_integral
        return values

    def __call__(self, params: Array, as_complete: bool = False) -> Evaluation:
        """Value, gradient and Hessian; `as_complete` gives the Hessian that EM uses."""
        size = self.size
        total = Evaluation(
            float(np.sum(self.constant)), np.zeros(size), np.zeros((size, size)), self.n
        )
        with np.errstate(all="ignore"):
            for block in self.blocks:
                for piece in block.pieces(params):
                    weights = block.weights[piece.rows]
                    total.value += float(weights @ piece.rule.log_integral)
                    if not np.isfinite(total.value):
                        return total
                    _accumulate(total, block.factors, params, piece, weights, as_complete)
        return total


def expand_slots(slots: Sequence[Slot], rows: Array) -> tuple[Array, Array, Array]:
    """For each parameter: its position, its feature, and the column that multiplies that."""
    positions = np.concatenate([slot.positions for slot in slots])
    owner = np.repeat(np.arange(len(slots)), [len(slot.positions) for slot in slots])
    columns, start = np.ones((len(positions), len(rows))), 0
    for slot in slots:
        stop = start + len(slot.positions)
        if slot.design is not None:
            slot.design.take(rows, axis=1, out=columns[start:stop], mode="clip")
        start = stop
    return positions, owner, columns


def features_at(
    factors: Sequence[Factor], params: Array, piece: Piece
) -> tuple[Array, dict[tuple[int, int], Array]]:
    """The factors' features, stacked, and their curvatures."""
    weights = piece.rule.weights
    features = np.empty((sum(len(factor.slots) for factor in factors), *weights.shape))
    curvature, start = {}, 0
    for factor in factors:
        found = factor.scores(params, piece.nodes, weights)
        for a, feature in enumerate(found.features, start):
            features[a] = feature
        curvature |= {(start + a, start + b): value for (a, b), value in found.curvature.items()}
        start += len(found.features)
    return features, curvature


def _accumulate(
    total: Evaluation,
    factors: Sequence[Factor],
    params: Array,
    piece: Piece,
    weights: Array,
    as_complete: bool,
) -> None:
    rule = piece.rule
    features, curvature = features_at(factors, params, piece)
    m, nodes, width = features.shape
    # Only the upper triangle is filled in.
    second = np.zeros((m, m, width))
    spread = nodes > 1 and not as_complete
    if nodes == 1:
        means = features[:, 0]
    else:
        means = rule.mean(features)
        if not np.isfinite(means.sum()):
            # A node with no weight may lie where the density is undefined.
            features[:, rule.weights == 0] = 0.0
            means = rule.mean(features)
    if spread:
        _second_moments(features, rule.weights, second)
    for (a, b), value in curvature.items():
        second[a, b] += value
    second = rule.by_row(second)
    slots = [slot for factor in factors for slot in factor.slots]
    positions, owner, columns = expand_slots(slots, piece.rows)
    edges = np.searchsorted(owner, np.arange(m + 1))
    gradient, hessian = np.empty(len(positions)), np.zeros((len(positions), len(positions)))
    weighted_means = means * weights
    for a in range(m):
        # In an exact row, features of different factors do not interact.
        last = m if spread else max((b for first, b in curvature if first == a), default=a) + 1
        row, own, rest = second[a, a:last], slice(*edges[a : a + 2]), slice(edges[a], edges[last])
        if spread:
            row -= means[a] * means[a:]
        row *= weights
        scaled = row.take(owner[rest] - a, axis=0)
        scaled *= columns[rest]
        gradient[own] = columns[own] @ weighted_means[a]
        hessian[own, rest] = columns[own] @ scaled.T
        hessian[rest, own] = hessian[own, rest].T
    np.add.at(total.gradient, positions, gradient)
    np.add.at(total.hessian, (positions[:, None], positions), hessian)
    total.records.append((piece.rows, slots, weighted_means))


def _second_moments(features: Array, weights: Array, out: Array) -> None:
    if len(features) > 8:
        # With many features, one small matrix product per column beats a loop over pairs.
        stacked = np.ascontiguousarray(features.transpose(2, 0, 1))
        out[:] = ((stacked * weights.T[:, None]) @ stacked.transpose(0, 2, 1)).transpose(1, 2, 0)
        return
    for a, feature in enumerate(features):
        np.einsum("kp,mkp->mp", feature * weights, features[a:], out=out[a, a:])
