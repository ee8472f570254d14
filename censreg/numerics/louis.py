"""A log-likelihood that integrates over nodes, with its score and information.

The score is the mean of the complete-data score under each row's weights. The
Hessian is the mean complete-data Hessian plus the variance of that score (Louis,
1982). An exact row is the case of one node.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from censreg.numerics import progress
from censreg.numerics.factors import Factor, Nodes, Scores, Slot, stacked
from censreg.numerics.moments import SecondMoments
from censreg.numerics.quadrature import Rule
from censreg.typing import Array, Value

#: Nodes in one chunk, so that its arrays stay in the processor's cache.
CHUNK_NODES = 56_000


@cache
def _keep_freed_memory() -> None:
    # glibc hands freed memory back to the system until it has seen one large block freed, and
    # every chunk's temporaries then cost page faults. Freeing this untouched block ends that.
    np.empty(30_000_000, np.uint8)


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
    #: Whether the nodes are the same whatever the parameters.
    fixed: bool = False


def chunks(n: int, nodes: int, factors: Sequence[Factor] = ()) -> Iterator[slice]:
    """Split rows, each with so many nodes, into nearly equal chunks that fit the cache."""
    features = max(5, sum(len(factor.slots) for factor in factors))
    # Each row also holds some moments of each feature.
    count = max(1, min(round(n * (nodes + 4) * features / (6 * CHUNK_NODES)), n * nodes // 8000))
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
    parts = [rows[part] for part in chunks(len(rows), 1, factors)]
    prepared = [Nodes(part, [t[part][None] for t in natural]) for part in parts]

    def pieces(params: Array) -> Iterator[Piece]:
        for nodes in prepared:
            n = len(nodes.rows)
            value = joint_log_density(factors, params, nodes).reshape(n)
            yield Piece(nodes.rows, nodes, Rule(np.arange(n), np.empty(0), np.ones((1, n)), value))

    return Block(factors, pieces, weights, fixed=True)


@dataclass
class Evaluation:
    """The weighted log-likelihood and its derivatives at one point."""

    value: float
    gradient: Array
    hessian: Array
    n: int
    #: For each chunk: its rows, its slots and its weighted mean features.
    records: list[tuple[Array, list[Slot], Array]] = field(default_factory=list)

    @classmethod
    def blank(cls, size: int, n: int) -> Evaluation:
        """An evaluation that serves only to turn `records` into a row for each row."""
        return cls(0.0, np.zeros(size), np.empty(0), n)

    def first_features(self) -> Array:
        """Each row's weighted derivative in the first predictor of the first factor."""
        found = np.zeros(self.n)
        for rows, _, means in self.records:
            found[rows] += means[0]
        return found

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

    def __init__(
        self,
        blocks: Sequence[Block],
        size: int,
        n: int,
        constant: Value = 0.0,
        penalty: Array | None = None,
    ) -> None:
        _keep_freed_memory()
        #: The precision of a normal prior about zero, which `by_row` leaves out.
        self.penalty = np.zeros((size, size)) if penalty is None else penalty
        self.blocks, self.size, self.n = blocks, size, n
        #: Each row's weighted terms that hold no parameter.
        self.constant = constant

    def unpenalised(self, params: Array, value: float, covariance: Array) -> tuple[float, float]:
        """The log-likelihood without the prior, and the effective number of parameters."""
        taken = float(np.sum(covariance * self.penalty))
        return value + float(params @ self.penalty @ params) / 2, self.size - taken

    def owed_to_prior(self, covariance: Array) -> Array:
        """The part of the inverse information that the rows' influence leaves out."""
        return covariance @ self.penalty @ covariance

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
        pull = self.penalty @ params
        value = float(np.sum(self.constant) - params @ pull / 2)
        total = Evaluation(value, -pull, -self.penalty, self.n)
        with np.errstate(all="ignore"):
            for block in self.blocks:
                for piece in block.pieces(params):
                    progress.step()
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
) -> tuple[Array, list[Scores]]:
    """The factors' features, stacked, and each factor's derivatives."""
    found = [factor.scores(params, piece.nodes, piece.rule.weights) for factor in factors]
    features = [feature for scores in found for feature in scores.features]
    return stacked(features, piece.rule.weights.shape), found


def _accumulate(
    total: Evaluation,
    factors: Sequence[Factor],
    params: Array,
    piece: Piece,
    weights: Array,
    as_complete: bool,
) -> None:
    rule, slots = piece.rule, [slot for factor in factors for slot in factor.slots]
    features, found = features_at(factors, params, piece)
    nodes = features.shape[1]
    means = features[:, 0] if nodes == 1 else rule.mean(features)
    if nodes > 1 and not np.isfinite(means.sum()):
        # A node with no weight may lie where the density is undefined.
        for values in (features, *(v for scores in found for _, v in scores.outer)):
            values[:, rule.weights == 0] = 0.0
        means = rule.mean(features)
    second, start = SecondMoments(slots, rule, weights), 0
    for scores in found:
        second.add_curvature(scores, start)
        start += len(scores.features)
    spread = nodes > 1 and not as_complete
    if spread:
        second.add_products(features, rule.weights)
    positions, owner, columns = expand_slots(slots, piece.rows)
    hessian = second.hessian(owner, columns, means if spread else None)
    means = means * weights
    np.add.at(total.gradient, positions, np.einsum("pn,pn->p", columns, means[owner]))
    np.add.at(total.hessian, (positions[:, None], positions), hessian)
    total.records.append((piece.rows, slots, means))
