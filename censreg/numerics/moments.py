"""The Hessian of a chunk of rows, gathered from products of features."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from censreg.numerics.factors import Scores, Slot, second_moments
from censreg.numerics.quadrature import Rule
from censreg.typing import Array

#: With more features than this that multiply a design, all their pairs are formed at once.
_FEW = 8


class SecondMoments:
    """Weighted sums of the products of a chunk's features.

    A feature that multiplies a design needs its products row by row. The rest belong to
    parameters that every row shares, so one matrix product sums theirs over all nodes at once.
    """

    def __init__(self, slots: Sequence[Slot], rule: Rule, weights: Array) -> None:
        self.rule, self.weights, self.column_weights = rule, weights, weights[rule.rows]
        self.shared = np.array([slot.design is None for slot in slots])
        #: For each feature with a design: its products with every feature, in each column.
        self.by_column = {
            a: np.zeros((len(slots), len(rule.rows))) for a in np.flatnonzero(~self.shared).tolist()
        }
        self.summed = np.zeros((len(slots), len(slots)))

    def add_products(self, features: Array, weights: Array, start: int = 0) -> None:
        """Add the outer product of some features, shaped (features, nodes, columns)."""
        own = slice(start, start + len(features))
        linked = [a for a in self.by_column if own.start <= a < own.stop]
        if len(linked) > _FEW:
            return self._add_dense(second_moments(features, weights), start)
        for a in linked:
            weighted = features[a - start] * weights
            self.by_column[a][own] += np.einsum("kp,mkp->mp", weighted, features)
        if len(linked) < len(features):
            first = int(self.shared[own].argmax())
            flat = features[first:].reshape(len(features) - first, -1)
            rest = slice(start + first, own.stop)
            self.summed[rest, rest] += (flat * (weights * self.column_weights).ravel()) @ flat.T
        return None

    def add_curvature(self, scores: Scores, start: int) -> None:
        """Add a factor's second derivatives; its features begin at `start`."""
        for (a, b), value in scores.curvature.items():
            for i, j in {(start + a, start + b), (start + b, start + a)}:
                if i in self.by_column:
                    self.by_column[i][j] += value
                elif j not in self.by_column:
                    self.summed[i, j] += value @ self.column_weights
        for weights, features in scores.outer:
            self.add_products(features, weights, start)
        if scores.dense is not None:
            self._add_dense(scores.dense, start)

    def _add_dense(self, upper: Array, start: int) -> None:
        own, summed = slice(start, start + len(upper)), np.triu(upper @ self.column_weights)
        self.summed[own, own] += summed + np.triu(summed, 1).T
        for a in range(len(upper)):
            if (products := self.by_column.get(start + a)) is not None:
                products[own] += np.vstack([upper[:a, a], upper[a, a:]])

    def hessian(self, owner: Array, columns: Array, means: Array | None) -> Array:
        """The sums for each pair of parameters, less the products of any `means` of the features.

        `owner` is each parameter's feature, and `columns` what multiplies it.
        """
        summed = self.summed if means is None else self.summed - (means * self.weights) @ means.T
        hessian = summed[owner[:, None], owner]
        for a, products in self.by_column.items():
            products = self.rule.by_row(products)
            if means is not None:
                products -= means[a] * means
            own, rest = (
                np.flatnonzero(owner == a),
                np.flatnonzero((owner >= a) | self.shared[owner]),
            )
            scaled = products.take(owner[rest], axis=0)
            scaled *= columns[rest]
            block = (columns[own] * self.weights) @ scaled.T
            hessian[own[:, None], rest], hessian[rest[:, None], own] = block, block.T
        return hessian
