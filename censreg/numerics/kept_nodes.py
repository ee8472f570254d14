"""Nodes that are kept from one value of the parameters to the next.

Fresh nodes add a little noise to every evaluation. Kept ones make the likelihood smooth, which the
last steps of a search need, and are several times quicker, which a sampler needs.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from censreg.numerics.factors import Nodes
from censreg.numerics.louis import Block, Likelihood, Piece, joint_log_density
from censreg.numerics.quadrature import Rule
from censreg.typing import Array

#: A change of variable: where nodes go under other parameters, and the log of its derivative.
Carrier = Callable[[Nodes, Array], tuple[Nodes, Array]]
#: Nodes are laid afresh once this share of some row's weight has moved among them.
_MOST_MOVED = 0.1
#: The nodes of this many rows take about 300 MB, and those of more are not kept.
_MOST_ROWS = 150_000


@dataclass
class Kept:
    """A piece, with what turns the integrand at its nodes into their weights."""

    block: Block
    piece: Piece
    offsets: Array

    @classmethod
    def of(cls, block: Block, piece: Piece, params: Array) -> Kept:
        """Keep a piece that was laid at `params`."""
        weights = piece.rule.weights
        with np.errstate(all="ignore"):
            logs = np.log(weights) - joint_log_density(block.factors, params, piece.nodes)
        return cls(block, piece, np.where(weights > 0, logs, -np.inf))

    def _logs(self, params: Array, carry: Carrier | None = None) -> Array:
        nodes, offsets = self.piece.nodes, self.offsets
        if carry is not None and not self.block.fixed:
            nodes, log_rates = carry(nodes, params)
            offsets = offsets + log_rates
        return joint_log_density(self.block.factors, params, nodes) + offsets

    def log_ratios(self, params: Array, carry: Carrier | None = None) -> Array:
        """The log of each row's integral, over what it was."""
        if len(logs := self._logs(params, carry)) == 1:
            return logs[0]
        return np.log(self.piece.rule.by_row(np.exp(np.fmax(logs, -200)).sum(axis=0)))

    def at(self, params: Array) -> Piece:
        """The same nodes, weighed for other parameters."""
        piece, rule = self.piece, self.piece.rule
        weights = np.exp(np.fmax(self._logs(params), -200))
        totals = rule.by_row(weights.sum(axis=0))
        weights /= totals[rule.rows]
        moved = Rule(rule.rows, rule.points, weights, rule.log_integral + np.log(totals))
        return Piece(piece.rows, piece.nodes, moved)


class _Keeper:
    """Stands for a block's `pieces`, and lays them again only when the integrands have moved."""

    def __init__(self, block: Block) -> None:
        self.block, self.params = block, np.empty(0)
        self.pieces: list[Piece] = []
        self.kept: list[Kept] = []

    def __call__(self, params: Array) -> list[Piece]:
        found = []
        for number, piece in enumerate(self.pieces):
            if number == len(self.kept):
                self.kept.append(Kept.of(self.block, piece, self.params))
            found.append(self.kept[number].at(params))
            moved = np.abs(found[-1].rule.weights - piece.rule.weights).sum(axis=0)
            if not piece.rule.by_row(moved).max() < 2 * _MOST_MOVED:
                break
        else:
            if found:
                return found
        self.pieces, self.kept, self.params = list(self.block.pieces(params)), [], params
        return self.pieces


def keeping_nodes(likelihood: Likelihood) -> Likelihood:
    """The likelihood for one search, if its nodes fit in memory."""
    if likelihood.n > _MOST_ROWS:
        return likelihood
    kept = copy.copy(likelihood)
    kept.blocks = [
        block if block.fixed else replace(block, pieces=_Keeper(block))
        for block in likelihood.blocks
    ]
    return kept
